"""A robot's exports go from sensor readings to targets exactly as the simulated robot does."""

import ctypes
import dataclasses
import functools
import json
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

import mujoco
import numpy as np
import onnx
import pytest
import torch

import neuroevo
from exporters.test_export import STRICT
from neuroevo.evaluation.one_world import single_env
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.mujoco.arrays import NUMPY
from support.helpers import ROOT, Contestants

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
        data = worlds.hooks.data("observe", NUMPY, worlds.data, worlds.task_state)
        readings = {
            name: each[0].copy() for name, each in task.definition.sense(NUMPY, data).items()
        }
        observation, *_ = env.step(policy(observation))
        yield readings, worlds.hooks.layout.split(worlds.task_state.memory)["sent"][0, 0].copy()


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
    return policy.controller.policy(task.info, member, policy.observation_scaling, {})


@pytest.mark.parametrize("export", [python_export, c_export])
@pytest.mark.parametrize(
    ("factory", "kind"),
    [
        (neuroevo.Walk, "tree"),
        (WithHistory, "recurrent"),
        (neuroevo.Hover, "linear"),
        (neuroevo.Reach, "linear"),
    ],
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


@pytest.mark.parametrize("export", [python_export, pytest.param(c_export, marks=pytest.mark.slow)])
def test_joints_can_be_in_an_sdks_order(export, walker, monkeypatch):
    policy = some_policy(walker, "linear")
    order = np.random.default_rng(0).permutation(12)
    names = [f"{walker.info.action_names[each]}_joint" for each in order]
    monkeypatch.setattr(neuroevo, "export", functools.partial(neuroevo.export, joint_order=names))
    reset, control = export(policy)
    reset()
    for readings, sent in simulated(walker, policy):
        for name in ("joint_positions", "joint_velocities"):
            readings[name] = readings[name][order]
        np.testing.assert_allclose(control(**readings), sent[order], atol=2e-3)
    pose = runpy.run_path(str(neuroevo.export(policy, "robot.py")))["DEFAULT_POSE"]
    np.testing.assert_allclose(pose, walker.definition.legs.angles[order], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "order", "message"),
    [
        ("robot-walk", ["front_left_hip"], "lacks front_left_thigh, front_left_knee"),
        ("robot-walk", ["front_left_hip,", "front_left_hip"], "names front_left_hip twice"),
        ("robot-walk", ["front_left_hp"], "did you mean front_left_hip"),
        ("hopper", ["thigh"], "Hopper-v5 has none"),
    ],
)
def test_a_wrong_joint_order_is_refused(name, order, message, cli):
    assert message in cli("export", name, "--out", "a.c", "--joint-order", *order, status=2).err
    assert not Path("a.c").exists()


def test_onnx_carries_the_loop_as_metadata(walker):
    model = onnx.load(neuroevo.export(some_policy(walker, "linear"), "robot.onnx"))
    metadata = {each.key: json.loads(each.value) for each in model.metadata_props}
    assert metadata["control_period"] == 0.02
    assert metadata["kp"] == [35] * 12
    assert metadata["default_pose"][:3] == pytest.approx([0, 0.9, -1.8])
    assert metadata["onboard"]["observe"] == walker.info.onboard["observe"]


def stated_damping(policy, suffix):
    """The export's `kd` and `model_damping`."""
    names = ("kd", "model_damping")
    if suffix == "py":
        module = runpy.run_path(str(neuroevo.export(policy, "robot.py")))
        return [module.get(name.upper()) for name in names]
    if suffix == "onnx":
        model = onnx.load(neuroevo.export(policy, "robot.onnx"))
        metadata = {each.key: json.loads(each.value) for each in model.metadata_props}
        return [metadata[name] for name in names]
    c_export(policy)
    assert "float policy_model_damping[12];" in Path("robot.h").read_text()
    library = ctypes.CDLL(str(Path("robot.so").resolve()))
    return [list((ctypes.c_float * 12).in_dll(library, f"policy_{name}")) for name in names]


def damped_walker(knows_damping):
    """Its servos have a damping of 0.25 and its joints of 2, which an included file states."""
    text = (ROOT / "envs/robots/quadruped.xml").read_text().replace('kv="0.6"', 'kv="0.25"')
    Path("legs.xml").write_text(text.replace('damping="0.1"', 'damping="2"'))
    Path("robot.xml").write_text('<mujoco> <include file="legs.xml"/> </mujoco>')
    policy = some_policy(open_task("robot/walk", {"model": "robot.xml"}, None), "linear")
    if not knows_damping:  # as in a file of format 2
        constants = policy.task.onboard["constants"]
        del constants["model_damping"]
        constants["kd"] = [0.25] * 12
    return policy


@pytest.mark.parametrize("suffix", ["py", pytest.param("c", marks=pytest.mark.slow), "onnx"])
@pytest.mark.parametrize("knows_damping", [True, False])
def test_kd_is_all_the_damping(knows_damping, suffix):
    policy = damped_walker(knows_damping)
    if knows_damping:
        Path("robot.xml").unlink()
    np.testing.assert_array_equal(stated_damping(policy, suffix), [[2.25] * 12, [2] * 12])
    assert ("model_damping" in policy.task.onboard["constants"]) == knows_damping


def test_the_exported_gains_walk_a_model_whose_joints_have_no_damping():
    text = (ROOT / "envs/robots/quadruped.xml").read_text().replace('kv="0.6"', 'kv="0"')
    text = text.replace('damping="0.1"', 'damping="0.7"')
    policy = neuroevo.load("robot-walk")
    policy.task = open_task("robot/walk", {"model": text}, None).info
    walker = SimpleNamespace(**runpy.run_path(str(neuroevo.export(policy, "robot.py"))))
    model = mujoco.MjModel.from_xml_string(text)
    model.dof_damping[:] = 0
    model.actuator_gainprm[:, 0] = walker.KP
    model.actuator_biasprm[:, 1:3] = -np.column_stack([walker.KP, walker.KD])
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    walker.reset()
    places = []
    while data.time < 5:
        down = -data.body("trunk").xmat[6:]
        assert down[2] < -0.95
        data.ctrl = walker.control(data.qpos[7:], data.qvel[6:], data.qvel[3:6], down, [1, 0, 0])
        mujoco.mj_step(model, data, round(walker.CONTROL_PERIOD / model.opt.timestep))
        places.append(data.qpos[:2].copy())
    assert np.linalg.norm(places[-1] - places[-151]) / 3 == pytest.approx(1, abs=0.15)


def test_the_shipped_walker_has_its_models_damping():
    np.testing.assert_allclose(stated_damping("robot-walk", "py"), [[0.7] * 12, [0.1] * 12], 1e-6)


@pytest.mark.parametrize("cause", ["no model file", "has changed since training"])
def test_no_kd_is_stated_without_the_model_of_training(cause, capfd):
    policy = damped_walker(knows_damping=False)
    legs = Path("legs.xml")
    legs.write_text(legs.read_text().replace('damping="2"', 'damping="3"'))
    if cause == "no model file":
        Path("robot.xml").unlink()
    assert stated_damping(policy, "py") == [None, None]
    assert cause in capfd.readouterr().err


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
