"""The two interfaces of a controller: the shape that members share, and a trained policy."""

import abc
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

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
from neuroevo.runs.formats.container import write_container
from neuroevo.runs.formats.schema import ControllerHeader, PolicyHeader, Stored
from neuroevo.settings.config import Config
from neuroevo.system.files import output_path
from neuroevo.system.lazy import Tensor, torch

INHERITED_OBSERVATIONS = 1e6  # the weight of an --init policy's normalizer against new ones


class StepInput(NamedTuple):
    """What act.cu reads as genomes, and a call that brings it up to date before each step."""

    rows: Any
    refresh: Callable[[], None]


def _already_fresh() -> None:
    """Does nothing, since a genome stays the same throughout its episodes."""


@dataclass(frozen=True)
class Controller(abc.ABC):
    kind: str  # as a policy file spells it
    inputs: int
    outputs: int

    is_vector: ClassVar[bool] = True  # whether a genome is a vector of `genes` parameters
    fuses: ClassVar[bool] = True  # whether it can roll out whole episodes inside a kernel
    interleaves: ClassVar[bool] = False  # whether its kernel reads interleave.cu's layout
    size_flag: ClassVar[str] = "--hidden"  # which setting makes it smaller
    candidates: ClassVar[int] = 1  # the most members of an island in a validation
    vectors_for_cheap_steps: ClassVar[int] = 1  # SIMD registers of worlds in a fused rollout

    # Making one.

    @classmethod
    @abc.abstractmethod
    def for_task(cls, task: TaskInfo, config: Config, module: Any = None) -> Self:
        """Builds the controller for a task. `module` is a torch module given as the policy."""

    def starting_from(self, start: "Policy") -> None:  # noqa: B027
        """Checks the policy of --init, and takes whatever it holds beside its genome."""

    def equip(self, policy: "Policy") -> None:  # noqa: B027
        """Gives one of its policies, read from a file, whatever that needs in order to act."""

    def with_capacity_for(self, genomes: Any) -> Self:
        """Returns this controller, or the nearest that can run the user's genomes."""
        return self

    # Its genomes.

    @property
    @abc.abstractmethod
    def genes(self) -> int:
        """The number of 32-bit words in one member's genome."""

    @abc.abstractmethod
    def first_genome(self, task: TaskInfo, key: Key, start: "Policy | None") -> Any:
        """Returns the genome that a search begins from. `start` is the policy of --init."""

    @property
    def uses_normalizer(self) -> bool:
        """Whether it or its search has a use for the observations' mean and deviation."""
        return True

    def first_normalizer(self, start: "Policy | None") -> Normalizer:
        if start is None:
            return Normalizer.identity(self.inputs)
        inherited = Normalizer.from_scaling(start.observation_scaling, INHERITED_OBSERVATIONS)
        # Another scaling would undo the fine tuning of a network that gradients have trained.
        return inherited.frozen() if start.details.get("algo") == "ppo" else inherited

    def population(self, genomes: Any) -> Population:
        """Wraps the genomes that a built-in algorithm made."""
        return DensePopulation(genomes)

    def member_of(self, policy: "Policy", device: "torch.device") -> Population:
        """Converts a policy to a population of one for this kernel; the inverse of `policy`."""
        return policy.member(device)

    def checked_population(self, genomes: Any, device: "torch.device") -> Population:
        """Checks and wraps a user's genomes, which may be anything."""
        if hasattr(genomes, "formulas"):
            raise UserError(f'a Forest needs policy="tree", and this policy is {self.kind}')
        return DensePopulation(as_vectors(genomes, "the population", self.genes, device))

    def renormalized(self, members: Population, old: Tensor, new: Tensor) -> Population:
        """Rewrites members to act under the observation scaling `new` as they did under `old`."""
        return members

    def with_noise_rank(self, rank: int) -> Self:
        raise UserError(
            "--noise-rank needs the layers of a linear, mlp or recurrent policy, "
            f"and this one is a {self.kind}"
        )

    @property
    def member_floats(self) -> int:
        """The number of floats that the kernel reads of each member."""
        return self.genes

    def kernel_input(self, groups: Groups) -> Groups:
        """Returns the members in the form that the kernel reads."""
        return groups

    def describe(self) -> str:
        """Returns what a run's first line says of its shape, after its kind."""
        return ""

    # Running it.

    @property
    def memory(self) -> int:
        """The number of floats that are carried from step to step."""
        return 0

    @property
    def workspace(self) -> int:
        """The floats of global memory that each thread needs in a fused rollout on CUDA."""
        return 0

    @property
    def widths(self) -> tuple[int, ...]:
        """The width of each layer, from the inputs to the outputs."""
        return (self.inputs + self.memory, self.outputs)

    def action_bounds(self, space: Space) -> np.ndarray:
        """Returns each output's scale, offset, low and high, as float32 [4, outputs]."""
        return space.bounds().astype(np.float32)

    @abc.abstractmethod
    def kernel_source(self, tracks_moments: bool) -> str:
        """Returns the part of a kernel's source that defines `control`; see controller.h."""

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

    def step_input(self, genes: Tensor, scaling: Tensor, observations: Tensor) -> StepInput:
        """Prepares the input of act.cu for members [members, genes] that step in lock-step.

        `scaling` is [members, 2, inputs]. `observations` [worlds, inputs] changes before each step.
        """
        return StepInput(genes, _already_fresh)

    def numpy_step_input(
        self, genes: np.ndarray, scaling: np.ndarray, observation: np.ndarray
    ) -> StepInput:
        """Does what `step_input` does, for one episode of one member, on NumPy arrays."""
        return StepInput(genes, _already_fresh)

    # Its policies.

    @abc.abstractmethod
    def policy(
        self, task: TaskInfo, member: Population, scaling: np.ndarray, details: dict[str, Any]
    ) -> "Policy":
        """Makes the policy of a population of one, with this observation scaling."""

    @abc.abstractmethod
    def header(self) -> ControllerHeader:
        """Returns the controller's part of a policy file."""

    @classmethod
    @abc.abstractmethod
    def restore_policy(cls, task: TaskInfo, stored: Stored[PolicyHeader]) -> "Policy":
        """Rebuilds a policy from what `Policy.stored` returned."""


class Policy(abc.ABC):
    """A trained controller. Called with a raw observation, it returns an action for `env.step`.

    It learns nothing more. `details` says how it was made: the algorithm, the generation, the
    validation return and the versions of the libraries.
    """

    def __init__(self, task: TaskInfo, controller: Controller, details: dict[str, Any]) -> None:
        self.task = task
        self.controller = controller
        self.details = details

    def __call__(self, observation: Any) -> Any:
        inputs = np.empty(self.controller.inputs, np.float32)
        with np.errstate(all="ignore"):
            try:
                self.task.observations.flatten(observation, inputs)
            except (ValueError, TypeError, LookupError) as error:
                raise UserError(f"this is not an observation of {self.task.env}: {error}") from None
            outputs = self.outputs(inputs)
            if not np.isfinite(outputs).all():
                outputs = np.nan_to_num(outputs)
            return self.task.actions.decode(outputs)

    def __repr__(self) -> str:
        return f"<{self.kind} policy for {self.task.env}>"

    @property
    def kind(self) -> str:
        """The kind of controller, as --policy spells it."""
        return self.controller.kind

    def reset(self) -> None:  # noqa: B027
        """Forgets the episode so far. Call it between episodes."""

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes a .safetensors file that `neuroevo.load`, `replay` and `export` read."""
        file = output_path(path, [".safetensors"])
        write_container(file, "policy", self.stored())
        return file

    @abc.abstractmethod
    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """Maps flat observations [..., inputs] to [..., outputs], before the clip or argmax."""

    @abc.abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the arrays that the policy file stores."""

    @abc.abstractmethod
    def member(self, device: "torch.device") -> Population:
        """Returns the policy as a population of one, for its controller to run."""

    @property
    def observation_scaling(self) -> np.ndarray:
        """The mean and 1 / std that normalize its observations, as [2, inputs]."""
        return Normalizer.identity(self.controller.inputs).scaling

    @property
    def size(self) -> int:
        """The complexity that a front weighs against return. It keeps one policy per size."""
        return 0

    @property
    def named_formulas(self) -> dict[str, str]:
        """The text of each output's formula, by the output's name. Empty if it has none."""
        return {}

    @property
    def is_linear(self) -> bool:
        """Whether `outputs` is a weighted sum of the inputs."""
        return False

    def settings(self) -> dict[str, Any]:
        """Returns the settings that give a run this policy's controller."""
        is_read = self.observation_scaling[1] != 0
        names = itertools.compress(self.task.observation_names, is_read)
        return {"policy": self.kind, "inputs": () if is_read.all() else tuple(names)}

    def attach(self, module: Any) -> None:
        """Puts the weights into the user's torch module, if they are those of one."""
        raise UserError(f"this is a {self.kind} policy, not the weights of a module")

    @property
    def is_built(self) -> bool:
        """Whether it can act without `build`."""
        return True

    def build(self, factory: str | None = None) -> None:  # noqa: B027
        """Imports and builds whatever code of the user's it needs in order to act."""

    def stored(self) -> Stored[PolicyHeader]:
        header = PolicyHeader(
            task=self.task.header(), controller=self.controller.header(), details=self.details
        )
        return Stored(self.arrays(), header)
