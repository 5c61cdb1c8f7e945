"""Search algorithms. Each is usable alone: ask for a population, score it, tell the scores."""

from typing import TYPE_CHECKING, Any

from neuroevo.settings.registry import ALGORITHMS
from neuroevo.system.lazy import find
from neuroevo.system.user_code import short_name

if TYPE_CHECKING:
    from neuroevo.algorithms.base import Algorithm as Algorithm
    from neuroevo.algorithms.es.ars import ARS as ARS
    from neuroevo.algorithms.es.cmaes import CMAES as CMAES
    from neuroevo.algorithms.es.openes import OpenES as OpenES
    from neuroevo.algorithms.es.pgpe import PGPE as PGPE
    from neuroevo.algorithms.es.sep_cmaes import SepCMAES as SepCMAES
    from neuroevo.algorithms.es.snes import SNES as SNES
    from neuroevo.algorithms.es.xnes import XNES as XNES
    from neuroevo.algorithms.genetic.breeder import Breeder as Breeder
    from neuroevo.algorithms.genetic.ga import GeneticAlgorithm as GeneticAlgorithm
    from neuroevo.algorithms.genetic.gp import GeneticProgramming as GeneticProgramming

# Imported on first use, since `--help` reads the algorithms' settings and must not wait for torch.
_REFERENCES = [
    "algorithms.base:Algorithm",
    "algorithms.genetic.breeder:Breeder",
    *(
        row.implementation
        for row in ALGORITHMS.values()
        if row.implementation.startswith("algorithms.")
    ),
]
_HOMES = {short_name(reference): reference for reference in _REFERENCES}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'neuroevo.algorithms' has no attribute {name!r}")
    return find(_HOMES[name])


def __dir__() -> list[str]:
    return list(__all__)
