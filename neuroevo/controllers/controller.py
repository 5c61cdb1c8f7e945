"""The interface of a controller: the shape that all members of a run share."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from neuroevo.controllers.groups import Groups
from neuroevo.controllers.memory import MEMORY_LIMIT
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.population import DensePopulation, Population, as_vectors
from neuroevo.controllers.spaces import Space
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.kernels.source import defines
from neuroevo.runs.formats.schema import ControllerHeader, PolicyHeader, Stored
from neuroevo.settings.config import Config
from neuroevo.system.lazy import Tensor, torch

if TYPE_CHECKING:
    from neuroevo.controllers.policy import Policy

INHERITED_OBSERVATIONS = 1e6  # the weight of an --init policy's normalizer against new ones


class Feed(NamedTuple):
    """What cuda/rollout/act.cu reads as genomes, and a call that brings it up to date before each step."""

    rows: Any
    refresh: Callable[[], None]


class LayerFactors(NamedTuple):
    """Where a layer is in a genome, and where a member's change to it is among its factors.

    The member's weights are the shared ones plus left' right, and its biases plus its own.
    """

    inputs: int
    outputs: int
    genes: int  # the first of [inputs + 1, outputs]
    left: int  # the first of [rank, inputs]
    right: int  # the first of [rank, outputs]
    biases: int  # the first of [outputs]


def _already_fresh() -> None:
    """A genome stays the same throughout its episodes."""


@dataclass(frozen=True)
class Controller(abc.ABC):
    kind: str  # as a policy file spells it
    inputs: int
    outputs: int
    hidden: tuple[int, ...] = ()  # widths of a network's hidden layers
    capacity: int = 0  # nodes that a tree has room for
    parameters: int = 0  # of a user's module
    activation: str = "tanh"  # of a network's hidden layers
    # Above 0, members share their group's genome, and hold only changes of this rank.
    noise_rank: int = 0

    is_vector: ClassVar[bool] = True  # whether a genome is a vector of `genes` parameters
    fuses: ClassVar[bool] = True  # whether it can play whole episodes inside a kernel
    interleaves: ClassVar[bool] = (
        False  # whether its kernel can read cuda/controllers/interleave.cu's layout
    )
    size_flag: ClassVar[str] = "--hidden"  # which setting makes it smaller
    candidates: ClassVar[int] = 1  # the most members of an island in a validation
    vectors_for_cheap_steps: ClassVar[int] = 1  # SIMD registers of worlds in a fused rollout

    # Making one.

    @classmethod
    @abc.abstractmethod
    def for_task(cls, task: TaskInfo, config: Config, module: Any = None) -> Self:
        """`module` is a torch module that the user passed as the policy."""

    def starting_from(self, start: "Policy") -> None:  # noqa: B027
        """Takes whatever a run's first policy holds beside its genome."""

    def equip(self, policy: "Policy") -> None:  # noqa: B027
        """Gives one of its policies, read from a file, whatever that needs in order to act."""

    def with_room_for(self, genomes: Any) -> Self:
        """This controller, or the nearest that can run the user's genomes."""
        return self

    # Its genomes.

    @property
    @abc.abstractmethod
    def genes(self) -> int:
        """32-bit words per member."""

    @abc.abstractmethod
    def first_genome(self, task: TaskInfo, key: Key, start: "Policy | None") -> Any:
        """Where a search begins. `start` is the policy of --init."""

    @property
    def uses_normalizer(self) -> bool:
        """Whether it or its search has a use for the observations' mean and deviation."""
        return True

    def first_normalizer(self, start: "Policy | None") -> Normalizer:
        if start is None:
            return Normalizer.identity(self.inputs)
        return Normalizer.from_scaling(start.observation_scaling, INHERITED_OBSERVATIONS)

    def population(self, genomes: Any) -> Population:
        """Of the genomes that one of our algorithms made."""
        return DensePopulation(genomes)

    def member_of(self, policy: "Policy", device: "torch.device") -> Population:
        """The inverse of `policy`: a population of one that acts in this controller's kernel."""
        return policy.member(device)

    def checked_population(self, genomes: Any, device: "torch.device") -> Population:
        """Of a user's genomes, which may be anything."""
        if hasattr(genomes, "formulas"):
            raise UserError(f'a Forest needs policy="tree", and this policy is {self.kind}')
        return DensePopulation(as_vectors(genomes, "the population", self.genes, device))

    def renormalized(self, members: Population, old: Tensor, new: Tensor) -> Population:
        """Members that each act behind its scaling in `new` as these do behind theirs in `old`."""
        return members

    # Low-rank noise.

    def with_noise_rank(self, rank: int) -> Self:
        raise UserError(
            "--noise-rank needs the layers of a linear, mlp or recurrent policy, "
            f"and this one is a {self.kind}"
        )

    @property
    def factor_layout(self) -> list[LayerFactors]:
        return []

    @property
    def factors(self) -> int:
        """The floats of one member."""
        last = self.factor_layout[-1]
        return last.biases + last.outputs

    def as_played(self, groups: Groups) -> Groups:
        """In the form that the kernel reads, which for whole genomes is zero changes to them."""
        return groups

    # Running it.

    @property
    def memory(self) -> int:
        """Floats that are carried from step to step."""
        return 0

    @property
    def workspace(self) -> int:
        """Floats of global memory that each world needs in a fused rollout on CUDA."""
        return 0

    @property
    def widths(self) -> tuple[int, ...]:
        """Of each layer of values, from the inputs to the outputs."""
        return (self.inputs + self.memory, *self.hidden, self.outputs)

    def action_bounds(self, space: Space) -> np.ndarray:
        """Scale, offset, low and high of each output, as float32 [4, outputs]."""
        return space.bounds().astype(np.float32)

    @abc.abstractmethod
    def kernel_source(self, tracks_moments: bool) -> str:
        """The part of a kernel's specialization that defines `control`; see cuda/controllers/controller.h."""

    def _shape_defines(self, genes: int, tracks_moments: bool, shared_genes: int = 0) -> str:
        return defines(
            inputs=self.inputs,
            outputs=self.outputs,
            memory=self.memory,
            memory_limit=MEMORY_LIMIT,
            genes=genes,
            shared_genes=shared_genes,
            workspace=self.workspace,
            moments=tracks_moments,
        )

    def feed(self, genes: Tensor, scaling: Tensor, observations: Tensor) -> Feed:
        """For members [members, genes] with scaling [members, 2, inputs] that step in lock-step.

        `observations` [worlds, inputs] is written over before each step.
        """
        return Feed(genes, _already_fresh)

    def feed_one(self, genes: np.ndarray, scaling: np.ndarray, observation: np.ndarray) -> Feed:
        """As `feed`, for one episode of one member, on NumPy arrays."""
        return Feed(genes, _already_fresh)

    # Its policies.

    @abc.abstractmethod
    def policy(
        self, task: TaskInfo, member: Population, scaling: np.ndarray, details: dict[str, Any]
    ) -> "Policy":
        """Of a population of one, which reads its observations through this observation scaling."""

    @abc.abstractmethod
    def header(self) -> ControllerHeader:
        """Its part of a policy file."""

    @classmethod
    @abc.abstractmethod
    def restore_policy(cls, task: TaskInfo, stored: Stored[PolicyHeader]) -> "Policy":
        """The inverse of `Policy.stored`."""
