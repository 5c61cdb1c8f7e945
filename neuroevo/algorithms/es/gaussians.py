"""Evolution strategies with a diagonal Gaussian, for all islands at once.

A generation is the same few kernels for each of them: es/sample.cu, the members' weights,
es/noise_sums.cu, and es/search_step.cu with the algorithm's own header.
"""

import abc
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from neuroevo.algorithms.base import Problem, State, as_center
from neuroevo.algorithms.batched import BatchedSearches, OneIsland
from neuroevo.algorithms.es.distribution import DistributionSettings
from neuroevo.algorithms.ranking import RankWeights, centered_ranks
from neuroevo.algorithms.searches import Location
from neuroevo.controllers.controller import Controller
from neuroevo.controllers.groups import Groups
from neuroevo.controllers.network import LayerFactors, Network
from neuroevo.controllers.population import DensePopulation
from neuroevo.errors import UserError
from neuroevo.kernels.lazy import ops
from neuroevo.kernels.random import Key
from neuroevo.kernels.source import island_table
from neuroevo.kernels.transfer import upload
from neuroevo.system.lazy import Tensor, torch

S = TypeVar("S", bound=DistributionSettings)


def powers(bases: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """Raises each base on its own, since NumPy's vector code may round by place in the batch."""
    return np.array(list(map(pow, bases.tolist(), exponents.tolist())))


def _sources(layers: list[LayerFactors], rank: int) -> np.ndarray:
    """Returns the gene whose deviation each factor takes. A left factor takes none, which is -1."""
    sources = []
    for layer in layers:
        first_weights = layer.genes + np.arange(layer.outputs)  # one into each neuron
        biases = first_weights + layer.inputs * layer.outputs
        sources += [np.full(rank * layer.inputs, -1), np.tile(first_weights, rank), biases]
    return np.concatenate(sources).astype(np.int32)


class NoiseShape(NamedTuple):
    """What a member holds, a full genome or low-rank factors, for sample.cu and noise_sums.cu."""

    rank: int  # 0 for whole genomes
    layers: Tensor  # int64 [layers, 6]; see LayerFactors
    widths: list[int]  # each layer's inputs and outputs in turn
    sources: Tensor | None

    @classmethod
    def full_rank(cls, genes: int, device: "torch.device") -> Self:
        only_biases = LayerFactors(inputs=0, outputs=genes, genes=0, left=0, right=0, biases=0)
        return cls(0, upload(np.array([only_biases], np.int64), device), [0, genes], None)

    @classmethod
    def of(cls, controller: Controller, device: "torch.device") -> Self:
        if not (isinstance(controller, Network) and controller.noise_rank):
            return cls.full_rank(controller.genes, device)
        layers = controller.factor_layout
        return cls(
            controller.noise_rank,
            upload(np.array(layers, np.int64), device),
            [width for layer in layers for width in (layer.inputs, layer.outputs)],
            upload(_sources(layers, controller.noise_rank), device),
        )


class Gaussian(NamedTuple):
    """One island's state, or with an island axis in front, that of many."""

    center: Tensor  # float32 [genes]
    deviation: Tensor  # float32 [genes]
    memory: Tensor  # float64 [MEMORY_VECTORS, genes]: whatever else the algorithm's step keeps


class Gaussians(BatchedSearches[S]):
    STEP: ClassVar[str]  # the header in cuda/ that has the algorithm's step
    MEMORY_VECTORS: ClassVar[int] = 0
    MIRRORED: ClassVar[bool] = False
    ADAPTS_DEVIATION: ClassVar[bool] = True  # from the squares of the noise

    def __init__(
        self,
        centers: Tensor,
        keys: Sequence[Key],
        settings: Sequence[S],
        shape: NoiseShape | None = None,
    ) -> None:
        self.genes = centers.shape[1]
        super().__init__(keys, [island.resolved(self.genes) for island in settings])
        self.shape = shape or NoiseShape.full_rank(self.genes, self.device)
        self.steps = np.zeros(len(keys), np.int64)  # since each memory began
        self.gaussians = self._fresh(range(len(keys)), centers)
        self._asked: Groups | None = None

    @classmethod
    def for_islands(cls, problem: Problem, keys: Sequence[Key], settings: Sequence[S]) -> Self:
        centers = torch.stack([problem.first_genome(key) for key in keys])
        return cls(centers, keys, settings, NoiseShape.of(problem.controller, keys[0].device))

    # What an algorithm fills in.

    @abc.abstractmethod
    def _step_settings(self) -> dict[str, Any]:
        """Returns this generation's columns of the `Island` in the step's header."""

    @abc.abstractmethod
    def _restored(self, state: State, fresh: Gaussian) -> Gaussian:
        """Inverts `_state`. `fresh` is how the island would start at the saved center."""

    def sigmas(self, generations: np.ndarray) -> np.ndarray:
        """Returns the deviation with which each island would start afresh in its generation."""
        return self.setting_values("sigma")

    def _first_memories(self) -> np.ndarray:
        """Returns the initial memory [islands, MEMORY_VECTORS], the same for every gene."""
        return np.zeros((len(self.keys), self.MEMORY_VECTORS))

    def _rank_weights(self, members: int) -> np.ndarray:
        return centered_ranks(members)

    def _weights(self, fitness: Tensor) -> Tensor:
        """Returns the weight of each member's noise."""
        return self._by_rank.of(fitness, self.grouping.rows)

    # The rest is shared.

    @functools.cached_property
    def _by_rank(self) -> RankWeights:
        return RankWeights(list(map(self._rank_weights, self.grouping.sizes)), self.device)

    def _adam_weights(self, momentum: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the total weights in Adam's two running means, this generation included."""
        return {
            "first_weight": 1 - powers(momentum, self.steps + 1),
            "second_weight": 1 - powers(np.full_like(momentum, 0.999), self.steps + 1),
        }

    def ask(self) -> Groups:
        if self._asked is None:
            centers, deviations, _ = self.gaussians
            widest = max(self.grouping.sizes)
            self._noise, members = ops.sample(
                self.draw_keys("noise"),
                self.grouping.edges,
                centers,
                deviations,
                self.shape.sources,
                self.grouping.total,
                widest // 2 if self.MIRRORED else widest,
                self.shape.rank,
                self.MIRRORED,
            )
            shared = centers if self.shape.rank else None
            self._asked = Groups(DensePopulation(members), self.grouping.sizes, shared)
        return self._asked

    def _update(self, fitness: Tensor) -> None:
        self.ask()
        sums = ops.noise_sums(
            self._noise,
            self._weights(fitness),
            self.grouping.edges,
            self.shape.layers,
            self.shape.widths,
            self.shape.rank,
            self.MIRRORED,
            self.ADAPTS_DEVIATION,
        )
        table = upload(island_table(self.STEP, **self._step_settings()), self.device)
        self.gaussians = Gaussian(*ops.search_step(self.STEP, table, sums, *self.gaussians))
        self.steps = self.steps + 1
        self._asked = None
        del self._noise  # or a snapshot would hold on to it

    def candidates(self) -> Groups:
        return Groups.singles(DensePopulation(self.gaussians.center))

    def location(self) -> Location:
        return Location(self.gaussians.center, self.gaussians.deviation)

    def gaussian(self, slot: int) -> Gaussian:
        return Gaussian(*(array[slot] for array in self.gaussians))

    def _fresh(self, slots: Sequence[int], centers: Tensor) -> Gaussian:
        rows = list(slots)
        sigmas = upload(self.sigmas(self.generations)[rows].astype(np.float32), self.device)
        memories = upload(self._first_memories()[rows], self.device)
        return Gaussian(
            centers,
            sigmas[:, None].repeat(1, self.genes),
            memories[:, :, None].repeat(1, 1, self.genes),
        )

    def _put(self, slots: Sequence[int], new: Gaussian, steps: Sequence[int] | int) -> None:
        rows = upload(np.array(slots, np.int64), self.device)
        pairs = zip(self.gaussians, new, strict=True)
        self.gaussians = Gaussian(*(array.index_copy(0, rows, part) for array, part in pairs))
        self.steps = self.steps.copy()
        self.steps[list(slots)] = steps
        self._asked = None

    def move_to(self, slots: Sequence[int], centers: Tensor) -> None:
        self._put(slots, self._fresh(slots, centers), 0)

    def _restore(self, states: Mapping[int, State]) -> None:
        slots = list(states)
        fresh = self._fresh(slots, torch.stack([state["center"] for state in states.values()]))
        restored = [
            self._restored(state, Gaussian(*start))
            for state, *start in zip(states.values(), *fresh, strict=True)
        ]
        stacked = Gaussian(*(torch.stack(arrays) for arrays in zip(*restored, strict=True)))
        self._put(slots, stacked, [int(state.get("steps", 0)) for state in states.values()])


class OneGaussian(OneIsland[Tensor, S]):
    """Moves a Gaussian from a starting `center`. Populations are float32 [members, parameters]."""

    searches: Gaussians[S]

    def __init__(self, center: Tensor, *, seed: int | Key = 0, **settings: Any) -> None:
        center = as_center(center)
        super().__init__(seed, center.device, settings)
        if self.settings.factor_rank:
            raise UserError("noise_rank needs a network's layers; give it to neuroevo.train")
        self.searches = self.Batched(center[None], [self.seed], [self.settings])
        self.settings = self.searches.settings[0]

    @property
    def center(self) -> Tensor:
        return self.searches.gaussians.center[0]

    @property
    def sigma(self) -> Tensor | float:
        """The size of the noise: a tensor if the algorithm adapts it, or else a number."""
        if self.searches.ADAPTS_DEVIATION:
            return self._state()["sigma"]
        return float(self.searches.sigmas(self.searches.generations)[0])

    @property
    def champion(self) -> Tensor:
        return self.searches.gaussians.center

    def move_to(self, center: Tensor) -> None:
        """Searches afresh around another center, with the starting spread."""
        self.searches.move_to([0], center[None])
        self._asked = None
