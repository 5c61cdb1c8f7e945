"""The fused dynamics, one step at a time, for a policy that runs outside the kernel."""

import numpy as np
import torch
from torch import Tensor

from neuroevo.evaluation.backend import Simulation
from neuroevo.evaluation.fused.dynamics import OUT_OF_SLOTS, Dynamics
from neuroevo.evaluation.lockstep.worlds import Step
from neuroevo.kernels import ops
from neuroevo.kernels.launch import prepared
from neuroevo.kernels.source import defines
from neuroevo.kernels.status import Command
from neuroevo.tasks.measures import SURVIVAL_BONUS


class FusedWorlds:
    """`launch` carries out each world's entry of `commands`, and writes the results in `latest`."""

    def __init__(self, simulation: Simulation, dynamics: Dynamics) -> None:
        self.simulation = simulation
        self.dynamics = dynamics
        self.state_size = dynamics.starts([0]).shape[1]
        self.overflow: str | None = None
        self._roomier: FusedWorlds | None = None

    def resize(self, count: int) -> None:
        simulation = self.simulation
        dynamics = self.dynamics
        task = simulation.task.info
        action_size = 1 if task.action_space["type"] == "Discrete" else task.actions.outputs
        self.states = torch.zeros(count, self.state_size, device=simulation.device)
        self.actions = self.states.new_zeros(count, action_size)
        self.commands = self.states.new_zeros(count, dtype=torch.uint8)
        (observations, rewards, terminated, rows), self._launch_kernel = prepared(
            ops.transition,
            defines(vectors=1) + dynamics.source,
            self.states,
            self.actions,
            self.commands,
            task.observations.inputs,
            dynamics.measures.width,
            dynamics.step_cost,
        )
        measures = dynamics.measures.split(rows)
        self._crowding = measures.pop(OUT_OF_SLOTS, None)
        if not simulation.measured:
            measures = {name: each for name, each in measures.items() if name == SURVIVAL_BONUS}
        self.latest = Step(observations, rewards, terminated, measures)

    def launch(self) -> None:
        """Worlds that run out of slots take their step again, in a kernel that has more."""
        room = self.dynamics.room
        if room is None:
            self._launch_kernel()
            return
        before = self.states.clone()
        self._launch_kernel()
        codes = self._crowding * (self.commands == Command.STEP)
        worlds = codes.nonzero()[:, 0]
        if not len(worlds):
            return
        if self._roomier is None:
            dynamics = room.more(codes)
            if dynamics is None:
                self.overflow = room.failure(codes)
                return
            self._roomier = FusedWorlds(self.simulation, dynamics)

        roomier = self._roomier
        roomier.resize(len(worlds))
        roomier.states.copy_(before[worlds])
        again = roomier.step(self.actions[worlds], self.commands[worlds])
        self.overflow = roomier.overflow
        self.states[worlds] = roomier.states
        self.latest.observations[worlds] = again.observations
        self.latest.rewards[worlds] = again.rewards
        self.latest.terminated[worlds] = again.terminated
        for name, values in again.measures.items():
            self.latest.measures[name][worlds] = values

    def place(self, worlds: Tensor | slice, starts: np.ndarray) -> None:
        """Puts some worlds in new states, which the next launch observes."""
        self.states[worlds] = torch.from_numpy(starts.astype(np.float32)).to(self.states.device)
        self.commands[worlds] = Command.OBSERVE

    def reset(self, seeds: Tensor) -> Tensor:
        self.resize(len(seeds))
        distinct, places = np.unique(seeds.cpu().numpy(), return_inverse=True)
        self.place(slice(None), self.dynamics.starts(distinct.tolist())[places])
        self.launch()
        return self.latest.observations

    def step(self, actions: Tensor, live: Tensor) -> Step:
        self.actions.copy_(actions.view_as(self.actions))
        self.commands.copy_(live)
        self.launch()
        return self.latest
