"""Search algorithms. Each is usable alone: ask for a population, score it, tell the scores."""

from typing import Any

from neuroevo.algorithms.base import Algorithm, VectorAlgorithm
from neuroevo.algorithms.gp import GeneticProgramming
from neuroevo.algorithms.openes import OpenES
from neuroevo.algorithms.pgpe import PGPE

__all__ = ["PGPE", "Algorithm", "GeneticProgramming", "OpenES"]

VECTOR_ALGORITHMS: dict[str, type[VectorAlgorithm[Any]]] = {"pgpe": PGPE, "openes": OpenES}
