"""A trained policy: one member of a controller, with its task."""

import abc
import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo.controllers.controller import Controller
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.population import Population
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.runs.formats.container import write_container
from neuroevo.runs.formats.schema import PolicyHeader, Stored
from neuroevo.system.files import output_path
from neuroevo.system.lazy import torch


class Policy(abc.ABC):
    """Call it with a raw observation, and it gives an action that `env.step` accepts.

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
        """As --policy spells it."""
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
        """From flat observations [..., inputs] to [..., outputs], before the clip or the choice."""

    @abc.abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """What the policy file stores."""

    @abc.abstractmethod
    def member(self, device: "torch.device") -> Population:
        """Itself as a population of one, for its controller to run."""

    @property
    def observation_scaling(self) -> np.ndarray:
        """Its observation scaling, [2, inputs]."""
        return Normalizer.identity(self.controller.inputs).scaling

    @property
    def size(self) -> int:
        """What an archive weighs against return. Among equal sizes, only the best is kept."""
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
        """The settings that give a run this policy's controller."""
        shape = self.controller
        is_read = self.observation_scaling[1] != 0
        names = itertools.compress(self.task.observation_names, is_read)
        settings = {"policy": self.kind, "inputs": () if is_read.all() else tuple(names)}
        if shape.hidden:
            return settings | {"hidden": shape.hidden, "activation": shape.activation}
        return settings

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
