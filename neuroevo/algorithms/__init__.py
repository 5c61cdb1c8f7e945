"""Search algorithms. Each is usable alone: ask for a population, score it, tell the scores."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from neuroevo.algorithms.ars import ARS
from neuroevo.algorithms.base import Algorithm
from neuroevo.algorithms.breeder import Breeder
from neuroevo.algorithms.cmaes import CMAES, SepCMAES
from neuroevo.algorithms.ga import GeneticAlgorithm
from neuroevo.algorithms.gp import GeneticProgramming
from neuroevo.algorithms.openes import OpenES
from neuroevo.algorithms.pgpe import PGPE
from neuroevo.algorithms.snes import SNES
from neuroevo.algorithms.xnes import XNES

__all__ = [
    "ARS",
    "CMAES",
    "PGPE",
    "SNES",
    "XNES",
    "Breeder",
    "GeneticAlgorithm",
    "GeneticProgramming",
    "OpenES",
    "SepCMAES",
]

VECTOR_ALGORITHMS: dict[str, Callable[..., Algorithm[Tensor, Any]]] = {
    "pgpe": PGPE,
    "openes": OpenES,
    "ars": ARS,
    "snes": SNES,
    "xnes": XNES,
    "cmaes": CMAES,
    "sep-cmaes": SepCMAES,
    "ga": GeneticAlgorithm,
}
