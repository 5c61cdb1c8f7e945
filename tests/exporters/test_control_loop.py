"""A robot's exports go from sensor readings to targets exactly as the simulated robot does."""

import ctypes
import dataclasses
import json
import runpy
import subprocess

import numpy as np
import onnx
import pytest
import torch

import neuroevo
from exporters.test_export import STRICT
from neuroevo.evaluation.one_world import single_env
from neuroevo.tasks.arrays import NUMPY
from neuroevo.tasks.catalog import open_task
from support.helpers import Contestants

STEPS = 30


class WithHistory(neuroevo.Walk):
    """A user's change to the robot's own code must reach the exports."""

    def onboard_memory(self):
        return {**super().onboard_memory(), "actions": np.full((2, 12), 0.25)}

    def observe_onboard(self, xp, readings, memory):
        own = super().observe_onboard(xp, readings, memory)
        return xp.concatenate([own, xp.exp(memory.actions[:, 1])], axis=1)

    def act_onboard(self, xp, observation, action, memory):
        targets, changes = super().act_onboard(xp, observation, action, memory)
        actions = xp.concatenate([action[:, None], memory.actions[:, :1]], axis=1)
        return targets, {**changes, "actions": actions}


def simulated(task, policy):
    """Each step's readings, and the controls that the simulated robot sent."""
    env = single_env(task)
    worlds = env.worlds
    observation, _ = env.reset(seed=3)
    policy.reset()
    for _ in range(STEPS):
        data = worlds.hooks.data("observe", NUMPY, worlds.data, worlds.carried)
        readings = {
            name: each[0].copy() for name, each in task.definition.sense(NUMPY, data).items()
        }
        observation, *_ = env.step(policy(observation))
        yield readings, worlds.hooks.layout.split(worlds.carried.memory)["sent"][0, 0].copy()


def python_export(policy):
    module = runpy.run_path(str(neuroevo.export(policy, "robot.py")))
    assert module["CONTROL_PERIOD"] == 0.02
    return module["reset"], module["control"]


def c_export(policy):
    neuroevo.export(policy, "robot.c")
    subprocess.run(
        ["gcc", *STRICT, "-shared", "-fPIC", "robot.c", "-o", "robot.so", "-lm"], check=True
    )
    library = ctypes.CDLL(str(neuroevo.export(policy, "robot.h").resolve().with_suffix(".so")))
    state = ctypes.create_string_buffer(b"\x7f" * 4096)

    def control(**readings):
        arrays = [np.array(values, np.float32) for values in readings.values()]
        targets = np.empty(len(policy.task.onboard["actuators"]), np.float32)
        library.policy_control(state, *(array.ctypes for array in [*arrays, targets]))
        return targets

    return lambda: library.policy_reset(state), control


@pytest.fixture(scope="module")
def walker():
    return open_task("robot/walk", {}, None)


def some_policy(task, kind):
    policy = Contestants(task, kind, 6).policy(5)
    if kind == "tree":
        return policy
    member = policy.member(torch.device("cpu"))
    member.genes().mul_(0.05)  # gentle enough that the robot stays up
    return policy.controller.policy(task.info, member, policy.table, {})


@pytest.mark.parametrize("export", [python_export, c_export])
@pytest.mark.parametrize(
    ("factory", "kind"),
    [(neuroevo.Walk, "tree"), (WithHistory, "recurrent"), (neuroevo.Hover, "linear")],
)
@pytest.mark.slow
def test_control_gives_the_simulations_targets(factory, kind, export):
    task = open_task("robot", {}, None, factory)
    some_policy(task, kind).save("policy.safetensors")
    policy = neuroevo.load("policy.safetensors")
    steps = list(simulated(task, policy))
    reset, control = export(policy)
    for _ in range(2):
        reset()
        found = [control(**readings) for readings, _ in steps]
        np.testing.assert_allclose(found, [sent for _, sent in steps], atol=2e-3)
    assert np.std([sent for _, sent in steps], axis=0).min() > 1e-3


@pytest.mark.parametrize("export", [python_export, c_export])
def test_a_broken_reading_does_not_spoil_later_steps(export, walker):
    policy = some_policy(walker, "linear")
    (readings, _), *_ = simulated(walker, policy)
    reset, control = export(policy)
    reset()
    for broken in (np.nan, np.inf):
        control(**{name: np.full_like(values, broken) for name, values in readings.items()})
    low, high = walker.definition.servos.target_limits.T
    targets = control(**readings)
    assert ((targets > low) & (targets < high)).all()


def test_onnx_carries_the_loop_as_metadata(walker):
    model = onnx.load(neuroevo.export(some_policy(walker, "linear"), "robot.onnx"))
    metadata = {each.key: json.loads(each.value) for each in model.metadata_props}
    assert metadata["control_period"] == 0.02
    assert metadata["kp"] == [35] * 12
    assert metadata["default_pose"][:3] == pytest.approx([0, 0.9, -1.8])
    assert metadata["onboard"]["observe"] == walker.info.onboard["observe"]


@pytest.mark.parametrize(
    "change",
    [
        {"readings": [["import os", 3]]},
        {"constants": {"kp = 1; x": [1.0]}},
        {"period": "print(1)"},
        {"observe": [["system", 1.0]]},
        {"observe": [["read", "gyro", 3]]},
        {"act": [["assign", "targets", 0, "open()"]]},
        {"act": []},
    ],
)
def test_a_files_onboard_code_cannot_choose_what_an_export_calls(change, walker):
    policy = some_policy(walker, "linear")
    policy.task = dataclasses.replace(policy.task, onboard=policy.task.onboard | change)
    with pytest.raises(neuroevo.UserError, match="onboard code cannot be exported"):
        neuroevo.export(policy, "robot.py")
