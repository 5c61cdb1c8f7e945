"""Trained policies. The built-in kinds run on NumPy alone."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from neuroevo.controllers.controller import INPUT_CLIP, Controller, TaskInfo
from neuroevo.errors import UserError
from neuroevo.trees.text import format_tree
from neuroevo.trees.tree import Tree, evaluate, to_arrays


class Policy(abc.ABC):
    """Call it with a raw observation for an action that `env.step` accepts. It learns nothing more."""

    def __init__(self, task: TaskInfo, controller: Controller, details: dict[str, Any]) -> None:
        self.task, self.controller = task, controller
        self.details = details  # how it was made: algorithm, generation, held-out return, versions

    def __call__(self, observation: Any) -> Any:
        inputs = np.empty(self.controller.inputs, np.float32)
        with np.errstate(all="ignore"):
            try:
                self.task.observations.flatten(observation, inputs)
            except (ValueError, TypeError, LookupError) as error:
                raise UserError(f"this is not an observation of {self.task.env}: {error}") from None
            outputs = self.outputs(inputs)
            return self.task.actions.decode(
                outputs if np.isfinite(outputs).all() else np.nan_to_num(outputs)
            )

    @property
    def kind(self) -> str:
        """As --policy spells it."""
        return self.controller.kind

    def reset(self) -> None:  # noqa: B027
        """Forgets the episode so far. Call it between episodes."""

    @abc.abstractmethod
    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        """From flat observations [..., inputs] to [..., outputs], ready for the action space's clip or argmax."""

    @abc.abstractmethod
    def arrays(self) -> dict[str, np.ndarray]:
        """What the policy file stores."""

    def __repr__(self) -> str:
        return f"<{self.kind} policy for {self.task.env}>"


class NetworkPolicy(Policy):
    def __init__(
        self,
        task: TaskInfo,
        controller: Controller,
        details: dict[str, Any],
        genome: np.ndarray,
        normalizer: np.ndarray,
    ) -> None:
        super().__init__(task, controller, details)
        self.genome, self.normalizer = genome, normalizer
        self.scale, self.offset = task.actions.bounds()[:2].astype(np.float32)
        self.layers = controller.layers(genome)
        self.reset()

    def reset(self) -> None:
        self.memory = np.zeros(self.controller.memory, np.float32)

    def normalized(self, inputs: np.ndarray) -> np.ndarray:
        return ((inputs - self.normalizer[0]) * self.normalizer[1]).clip(-INPUT_CLIP, INPUT_CLIP)

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        x = self.normalized(inputs)
        if self.controller.memory:
            x = np.concatenate(
                [x, np.broadcast_to(self.memory, (*x.shape[:-1], self.controller.memory))], -1
            )
        for depth, layer in enumerate(self.layers[:-1]):
            x = np.tanh(x @ layer[:-1] + layer[-1])
            if depth == 0 and self.controller.memory:
                self.memory = x
        return (x @ self.layers[-1][:-1] + self.layers[-1][-1]) * self.scale + self.offset

    def arrays(self) -> dict[str, np.ndarray]:
        return {"genome": self.genome, "normalizer": self.normalizer}


class ModulePolicy(Policy):
    """The weights of a user's torch module. It can act once `attach` has loaded them into such a module."""

    def __init__(
        self,
        task: TaskInfo,
        controller: Controller,
        details: dict[str, Any],
        state: dict[str, np.ndarray],
        normalizer: np.ndarray,
    ) -> None:
        super().__init__(task, controller, details)
        self.state, self.normalizer = state, normalizer
        self.module: Any = None
        self.network: Any = None

    @property
    def kind(self) -> str:
        return self.details["policy"]

    def attach(self, module: Any) -> None:
        import torch

        from neuroevo.controllers.module import OwnNetwork

        try:
            module.load_state_dict(
                {name: torch.tensor(array) for name, array in self.state.items()}
            )
        except (RuntimeError, AttributeError) as error:
            raise UserError(f"the saved weights do not fit this module: {error}") from None
        self.module, self.network = (
            module,
            OwnNetwork.adopt(module, self.task, self.details["normalize"]),
        )

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        if self.network is None:
            raise UserError(
                f"this policy holds the weights of {self.kind}; load it with neuroevo.load(policy, module)"
            )
        return self.network.run_numpy(inputs, self.normalizer)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"normalizer": self.normalizer} | {
            f"state/{name}": array for name, array in self.state.items()
        }


class TreePolicy(Policy):
    def __init__(self, task: TaskInfo, details: dict[str, Any], trees: Sequence[Tree]) -> None:
        controller = Controller(
            "tree", task.observations.inputs, len(trees), capacity=max(map(len, trees))
        )
        super().__init__(task, controller, details)
        self.trees = list(trees)

    @property
    def formulas(self) -> list[str]:
        """One text an output, over raw observations."""
        return [format_tree(tree, self.task.observation_names) for tree in self.trees]

    @property
    def equations(self) -> list[str]:
        return [
            f"{name} = {formula}"
            for name, formula in zip(self.task.action_names, self.formulas, strict=True)
        ]

    @property
    def nodes(self) -> int:
        return sum(map(len, self.trees))

    def outputs(self, inputs: np.ndarray) -> np.ndarray:
        outputs = np.empty((*inputs.shape[:-1], len(self.trees)), inputs.dtype)
        for index, tree in enumerate(self.trees):
            outputs[..., index] = evaluate(tree, inputs)
        return outputs

    def arrays(self) -> dict[str, np.ndarray]:
        return dict(
            zip(
                ("kinds", "values", "sizes"),
                to_arrays(self.trees, self.controller.capacity),
                strict=True,
            )
        )
