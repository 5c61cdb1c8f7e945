"""The fused dynamics, one step at a time, for a policy that runs outside the kernel."""

import numpy as np
import torch
from torch import Tensor

from neuroevo.evaluation.fused.dynamics import Dynamics
from neuroevo.evaluation.lockstep.worlds import Step
from neuroevo.kernels import ops
from neuroevo.kernels.launch import prepared
from neuroevo.kernels.source import defines
from neuroevo.kernels.status import Command
from neuroevo.tasks.measures import ACTION_EFFORT, SURVIVAL_BONUS
from neuroevo.tasks.task import Task


class FusedWorlds:
    """`launch` carries out each world's entry of `commands`, and writes the results in `latest`."""

    def __init__(
        self, task: Task, dynamics: Dynamics, device: torch.device, measured: bool = False
    ) -> None:
        self.task = task
        self.dynamics = dynamics
        self.device = device
        self.measured = measured
        self.assets = dynamics.assets_on(device)
        self.state_size = dynamics.initial_states([0]).shape[1]

    def resize(self, count: int) -> None:
        task = self.task.info
        action_size = 1 if task.action_space["type"] == "Discrete" else task.actions.outputs
        self.states = torch.zeros(count, self.state_size, device=self.device)
        zeros = self.states.new_zeros
        self.actions = zeros(count, action_size)
        self.commands = zeros(count, dtype=torch.uint8)
        self._results = [
            observations := zeros(count, task.observations.inputs),
            rewards := zeros(count),
            terminated := zeros(count, dtype=torch.bool),
            rows := zeros(count, self.dynamics.measures.width),
            zeros(count),  # the contact overflow
        ]
        measures = self.dynamics.measures.split(rows)
        del measures[ACTION_EFFORT]  # whoever gives the actions can work that out
        if not self.measured:
            measures = {name: each for name, each in measures.items() if name == SURVIVAL_BONUS}
        self.latest = Step(observations, rewards, terminated, measures)
        self._prepare()

    def _prepare(self) -> None:
        self._source = self.dynamics.source
        _, self._run_kernel = prepared(
            ops.transition,
            defines(vectors=1) + self._source,
            self.assets,
            self.states,
            self.actions,
            self.commands,
            self._results,
            self.dynamics.step_cost,
        )

    def launch(self) -> None:
        if self.dynamics.capacity is None:
            self._run_kernel()
            return
        before = self.states.clone()

        def run_kernel() -> Tensor:
            if self._source is not self.dynamics.source:  # which has more slots now
                self._prepare()
                self.states.copy_(before)
            self._run_kernel()
            return self._results[-1] * (self.commands == Command.STEP)

        failure = self.dynamics.run_until_contacts_fit(run_kernel)
        self.latest = self.latest._replace(contact_overflow=failure)

    def place(self, worlds: Tensor | slice, states: np.ndarray) -> None:
        """Puts some worlds in new states, which the next launch observes."""
        self.states[worlds] = torch.from_numpy(states.astype(np.float32)).to(self.states.device)
        self.commands[worlds] = Command.OBSERVE

    def reset(self, seeds: Tensor) -> Tensor:
        self.resize(len(seeds))
        distinct, places = np.unique(seeds.cpu().numpy(), return_inverse=True)
        self.place(slice(None), self.dynamics.initial_states(distinct.tolist())[places])
        self.launch()
        return self.latest.observations

    def set_actions(self, actions: Tensor) -> None:
        """Takes them as the env does. The kernel counts a discrete action from 0."""
        self.actions.copy_(actions.reshape(self.actions.shape))
        (first,) = self.task.info.action_space.get("starts", [0])
        if first:
            self.actions -= first

    def step(self, actions: Tensor, live: Tensor) -> Step:
        self.set_actions(actions)
        self.commands.copy_(live)
        self.launch()
        return self.latest
