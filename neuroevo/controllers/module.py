"""A user's own torch module as the controller. Its trainable parameters, in order, are the genome.

Torch runs the module, so it steps in lock-step. module.h hands its outputs to the `act`
kernel, which checks them, clips them and tracks the observations' moments as for any controller.
"""

import copy
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from neuroevo.controllers.controller import Controller, Policy, StepInput
from neuroevo.controllers.population import DensePopulation, Population
from neuroevo.controllers.spaces import Space
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.kernels.random import Key
from neuroevo.kernels.source import include
from neuroevo.runs.formats.schema import ControllerHeader, PolicyHeader, Stored, prefixed, under
from neuroevo.settings.config import Config
from neuroevo.system.lazy import Tensor, torch
from neuroevo.system.trust import require_trusted

if TYPE_CHECKING:
    from neuroevo.controllers.module_runner import ModuleRunner


@dataclass(frozen=True)
class Module(Controller):
    parameters: int = 0
    reference: str = ""  # to the module's factory, as --policy gave it
    attached: "ModuleRunner | None" = field(default=None, compare=False)  # a policy file has none

    fuses: ClassVar[bool] = False

    @classmethod
    def for_task(cls, task: TaskInfo, config: Config, module: Any = None) -> Self:
        from neuroevo.controllers.module_runner import ModuleRunner, build_module

        if module is None:
            module = build_module(config.policy, task, config.seed)
        network = ModuleRunner.adopt(module, task, config.normalize)
        network.require_no_state()
        return cls(
            "module",
            task.observations.inputs,
            task.actions.outputs,
            parameters=len(network.genome()),
            reference=config.policy,
            attached=network,
        )

    @property
    def network(self) -> "ModuleRunner":
        if self.attached is None:
            raise UserError(
                f"this policy holds the weights of {self.reference}; "
                "load it with neuroevo.load(policy, module)"
            )
        return self.attached

    def starting_from(self, start: Policy) -> None:
        """Loads the policy's weights, buffers and frozen parameters into the module."""
        start.attach(self.network.module)

    def equip(self, policy: Policy) -> None:
        policy.attach(copy.deepcopy(self.network.module))

    @property
    def genes(self) -> int:
        return self.parameters

    def first_genome(self, task: TaskInfo, key: Key, start: Policy | None) -> Tensor:
        return self.network.genome().to(key.device)

    def action_bounds(self, space: Space) -> np.ndarray:
        """Leaves the outputs unscaled, since a module gives the action itself."""
        bounds = space.bounds()
        bounds[:2] = [[1.0], [0.0]]
        return bounds.astype(np.float32)

    def kernel_source(self, tracks_moments: bool) -> str:
        return self._shape_defines(self.outputs, tracks_moments) + include("controllers/module.h")

    def step_input(self, genes: Tensor, scaling: Tensor, observations: Tensor) -> StepInput:
        network = self.network
        by_member = observations.view(len(genes), -1, self.inputs)
        mean, inverse = scaling[:, None].unbind(2)
        run = network.batched_forward(genes)
        outputs = observations.new_empty(len(observations), self.outputs)
        outputs_by_member = outputs.view(len(genes), -1, self.outputs)

        def refresh() -> None:
            outputs_by_member.copy_(run(network.normalized(by_member, mean, inverse)))

        return StepInput(outputs, refresh)

    def numpy_step_input(
        self, genes: np.ndarray, scaling: np.ndarray, observation: np.ndarray
    ) -> StepInput:
        self.network.load(genes)
        outputs = np.empty(self.outputs, np.float32)

        def refresh() -> None:
            outputs[:] = self.network.run_numpy(observation, scaling)

        return StepInput(outputs, refresh)

    def policy(
        self, task: TaskInfo, member: Population, scaling: np.ndarray, details: dict[str, Any]
    ) -> "ModulePolicy":
        network = self.network.with_genome(member.genomes[0].cpu().numpy())
        state = {name: value.numpy() for name, value in network.module.state_dict().items()}
        details = details | {"policy": self.reference, "normalize": network.normalize}
        policy = ModulePolicy(task, replace(self, attached=network), details, state, scaling)
        policy.module = network.module
        return policy

    def header(self) -> ControllerHeader:
        return ControllerHeader(
            kind=self.kind, inputs=self.inputs, outputs=self.outputs, parameters=self.parameters
        )

    @classmethod
    def restore_policy(cls, task: TaskInfo, stored: Stored[PolicyHeader]) -> "ModulePolicy":
        shape = stored.header["controller"]
        details = dict(stored.header["details"])
        if "normalize" not in details:
            raise UserError("its details lack `normalize`")
        controller = cls(
            "module",
            shape["inputs"],
            shape["outputs"],
            parameters=shape["parameters"],
            reference=details["policy"],
        )
        state = under("state/", stored.arrays)
        return ModulePolicy(task, controller, details, state, stored.arrays["normalizer"])


class ModulePolicy(Policy):
    """The weights of a user's module. It can act once `attach` has put them into such a module."""

    controller: Module

    def __init__(
        self,
        task: TaskInfo,
        controller: Module,
        details: dict[str, Any],
        state: dict[str, np.ndarray],
        normalizer: np.ndarray,
    ) -> None:
        super().__init__(task, controller, details)
        self.state = state
        self.normalizer = normalizer
        self.module: Any = None

    @property
    def kind(self) -> str:
        return self.controller.reference

    @property
    def network(self) -> "ModuleRunner | None":
        return self.controller.attached

    @property
    def observation_scaling(self) -> np.ndarray:
        return self.normalizer

    def settings(self) -> dict[str, Any]:
        return {"policy": self.kind, "normalize": self.details["normalize"]}

    def attach(self, module: Any) -> None:
        from neuroevo.controllers.module_runner import ModuleRunner

        state = {name: torch.tensor(array) for name, array in self.state.items()}
        try:
            module.load_state_dict(state)
        except (RuntimeError, AttributeError) as error:
            raise UserError(f"the saved weights do not fit this module: {error}") from None
        self.module = module
        network = ModuleRunner.adopt(module, self.task, self.details["normalize"])
        self.controller = replace(self.controller, attached=network)

    @property
    def is_built(self) -> bool:
        return self.network is not None

    def build(self, factory: str | None = None) -> None:
        from neuroevo.controllers.module_runner import build_module

        if factory is None:
            require_trusted(self.kind, "--policy")
        self.attach(build_module(factory or self.kind, self.task, 0))

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        return self.controller.network.run_numpy(inputs, self.normalizer)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"normalizer": self.normalizer} | prefixed("state/", self.state)

    def member(self, device: "torch.device") -> Population:
        return DensePopulation(self.controller.network.genome()[None].to(device))
