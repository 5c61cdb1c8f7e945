"""Search algorithms. Each is usable alone: ask for a population, score it, tell the scores."""

from typing import TYPE_CHECKING, Any

from neuroevo.settings.registry import ALGORITHMS
from neuroevo.system.lazy import find
from neuroevo.system.user_code import short_name

if TYPE_CHECKING:
    from neuroevo.algorithms.ars import ARS as ARS
    from neuroevo.algorithms.base import Algorithm as Algorithm
    from neuroevo.algorithms.breeder import Breeder as Breeder
    from neuroevo.algorithms.cmaes import CMAES as CMAES
    from neuroevo.algorithms.ga import GeneticAlgorithm as GeneticAlgorithm
    from neuroevo.algorithms.gp import GeneticProgramming as GeneticProgramming
    from neuroevo.algorithms.openes import OpenES as OpenES
    from neuroevo.algorithms.pgpe import PGPE as PGPE
    from neuroevo.algorithms.sep_cmaes import SepCMAES as SepCMAES
    from neuroevo.algorithms.snes import SNES as SNES
    from neuroevo.algorithms.xnes import XNES as XNES

# Imported on first use, since `--help` reads the algorithms' settings and must not wait for torch.
_REFERENCES = [
    "algorithms.base:Algorithm",
    "algorithms.breeder:Breeder",
    *(row.search for row in ALGORITHMS.values() if row.search.startswith("algorithms.")),
]
_HOMES = {short_name(reference): reference for reference in _REFERENCES}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'neuroevo.algorithms' has no attribute {name!r}")
    return find(_HOMES[name])


def __dir__() -> list[str]:
    return list(__all__)
