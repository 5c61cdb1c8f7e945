"""robot/reach, on arms that differ in their joints and actuators."""

import re
import runpy

import mujoco
import numpy as np
import pytest

import neuroevo
from neuroevo.tasks.mujoco.arrays import NUMPY
from neuroevo.tasks.robots.base import posed
from support.helpers import ROOT
from tasks.test_robots import QUADRUPED

ARM = (ROOT / "envs/robots/arm.xml").read_text()
WITH_MOTORS = re.sub(r'<position (joint="\w+")[^>]*>', r'<motor \1 class="torque"/>', ARM).replace(
    '<default class="motor">',
    '<default class="torque"> <motor ctrlrange="-15 15"/> </default> <default class="motor">',
)
ON_A_RAIL = ARM.replace(
    '"waist" axis="0 0 1" range="-2.9 2.9"', '"waist" type="slide" range="-0.4 0.4"'
)


@pytest.mark.parametrize("text", [ARM, ON_A_RAIL], ids=["hinges", "slide"])
def test_the_onboard_kinematics_are_mujocos(text):
    arm = neuroevo.Reach(text).arm
    angles = np.random.default_rng(0).normal(size=5)
    tip, columns = arm.kinematics(NUMPY, angles[None])
    data = posed(arm.model, np.append(angles, [0, 0]))
    jacobian = np.zeros((3, arm.model.nv))
    mujoco.mj_jacSite(arm.model, data, jacobian, None, 0)
    np.testing.assert_allclose(tip[0], data.site("pinch").xpos, atol=1e-9)
    np.testing.assert_allclose(np.vstack(columns).T, jacobian[:, :5], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("text", [ARM, WITH_MOTORS], ids=["servos", "motors"])
def test_inverse_kinematics_alone_reaches_most_points_within_the_speed_limits(text):
    with neuroevo.Evaluator("robot/reach", env_args={"model": text}, sim="mujoco") as evaluator:
        measures = evaluator(np.zeros((1, evaluator.parameters)), seeds=range(20)).measures
    assert (200 * measures["final_distance"] < 0.01).float().mean() >= 0.85
    assert not measures["over_speed_limit"].any()


def test_the_shipped_policys_export_moves_the_whole_arm_from_where_it_is():
    module = runpy.run_path(str(neuroevo.export("robot-reach", "arm.py")))
    model = mujoco.MjModel.from_xml_string(ARM)
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    data.qpos[0] = 0.5
    point = [0.2, -0.2, 0.3]
    targets = [data.qpos[:5].copy()]
    while data.time < 4:
        targets.append(module["control"](data.qpos[:5], data.qvel[:5], point))
        data.ctrl[:5] = targets[-1]
        mujoco.mj_step(model, data, 5)
    assert np.linalg.norm(data.site("pinch").xpos - point) < 0.005
    assert abs(np.diff(targets, axis=0)).max() < 2 * 0.02


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (QUADRUPED, {}, "for a fixed arm"),
        (ARM, {"site": "pinhc"}, "did you mean pinch"),
        (ARM, {"point": [1, 2]}, "must be 3 numbers"),
        (
            re.sub(r'<position joint="elbow"/>|ctrl="[^"]*"', "", ARM),
            {},
            "elbow moves .* no actuator",
        ),
    ],
    ids=["legs", "site", "point", "passive"],
)
def test_what_it_cannot_use_is_named(text, arguments, message):
    with pytest.raises(neuroevo.UserError, match=message):
        neuroevo.Reach(text, **arguments)
