"""What every backend promises of a segment."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import torch

import neuroevo
from neuroevo.evaluation.selection import open_simulator
from neuroevo.evaluation.simulator import SimulatorRequest
from neuroevo.kernels import cpu
from neuroevo.kernels.status import Event
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.critic_inputs import with_critic_inputs
from support.helpers import key
from support.ppo_workloads import network_for, random_policy

pytestmark = pytest.mark.slow
HORIZON = 4
every_backend = pytest.mark.parametrize("sim", ["fused", "mujoco", "gymnasium"])


def segments(sim, task, count=2, worlds=9, steps=12, state=None, first=1):
    network = network_for(task)
    results = []
    with closing(open_simulator(SimulatorRequest(task, network, worlds, sim, "cpu"))) as simulator:
        collector = simulator.open_collector(with_critic_inputs(task), worlds, HORIZON)
        for generation in range(first, first + count):
            policy = random_policy(network)
            segment, state = collector.collect(policy, state or {}, steps, key(0), generation)
            results.append((segment, state))
    return results


def assert_same(one, other):
    counts = one.events != Event.IDLED
    assert torch.equal(one.events, other.events) and counts.any()
    for mine, theirs in zip(one, other, strict=True):
        assert torch.equal(mine[: len(counts)][counts], theirs[: len(counts)][counts])


@every_backend
def test_each_row_is_a_step_of_gymnasium(sim):
    ((segment, _),) = segments(sim, open_task("InvertedPendulum-v5", {}, None), 1, steps=40)
    env = gym.make("InvertedPendulum-v5").unwrapped
    env.reset(seed=0)
    observations, samples, _, rewards, events = (each.numpy() for each in segment)
    for step, world in np.argwhere(events != Event.IDLED):
        env.set_state(*np.split(observations[step, world], 2))
        after, reward, terminated, _, _ = env.step(np.clip(3 * samples[step, world], -3, 3))
        assert rewards[step, world] == reward
        assert events[step, world] == (Event.TERMINATED if terminated else Event.STEPPED)
        if not terminated:  # so also where the time limit came
            np.testing.assert_allclose(observations[step + 1, world], after, atol=2e-3)
    texts = ["".join(map(str, column)) for column in events.T]
    assert any("2" in text for text in texts) and any("1" * HORIZON + "0" in text for text in texts)
    assert not any("1" * HORIZON + end in text for text in texts for end in "12")


@every_backend
def test_new_worlds_go_on_from_a_saved_state_on_other_threads(sim):
    task = open_task("InvertedPendulum-v5", {}, None)
    with cpu.using_threads(1):
        (_, state), (expected, _) = segments(sim, task)
    with cpu.using_threads(2):
        ((segment, _),) = segments(sim, task, 1, state=state, first=2)
    assert_same(segment, expected)


class Slider(neuroevo.MujocoTask):
    """Its policy sees the position, and its critic also the speed."""

    def __init__(self):
        super().__init__("""<mujoco> <worldbody> <body> <joint name="x" type="slide" axis="1 0 0"/>
            <geom size="0.1"/> </body> </worldbody>
            <actuator> <motor joint="x" ctrlrange="-1 1"/> </actuator> </mujoco>""")

    def observe(self, xp, data):
        return data.qpos

    def observe_for_critic(self, xp, data):
        return data.qvel

    def reward(self, xp, data, action, velocity):
        return xp.sum(data.observation, axis=1)


@pytest.mark.parametrize("sim", ["fused", "mujoco"])
def test_the_critics_inputs_follow_the_policys_and_no_hook_sees_them(sim):
    ((segment, _),) = segments(sim, open_task("slider", {}, None, Slider), 1)
    stepped = segment.events == Event.STEPPED
    positions, speeds = segment.observations.unbind(2)
    moved = (positions.diff(dim=0) / 0.002)[stepped]
    torch.testing.assert_close(moved, speeds[1:][stepped], rtol=0, atol=1e-5)
    assert torch.equal(segment.rewards[stepped], positions[:-1][stepped])
