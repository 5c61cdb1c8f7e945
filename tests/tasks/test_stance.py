"""What robot/walk derives from the kinematic tree, however the model is written."""

import re
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest

import neuroevo
from neuroevo.controllers.policy_file import settings_of
from neuroevo.settings.resolve import new_config
from neuroevo.tasks.mirror import task_mirrors
from neuroevo.tasks.mujoco.arrays import NUMPY
from neuroevo.tasks.mujoco.hooks import Hooks
from neuroevo.tasks.robots.legged.gait import holding_torques
from support.helpers import ROOT
from support.one_step import task_of
from tasks.test_robots import FEET, QUADRUPED, held_pose, hexapod, without

HOME = "0 0.9 -1.8  " * 3 + "0 0.9 -1.8"


def knee_first():
    actuators = re.findall(r"<position joint=[^>]*>", QUADRUPED)
    text = re.sub(r"<position joint=[^>]*>", lambda _: actuators.pop(), QUADRUPED)
    return re.sub(r'ctrl="[^"]*"', "", text)


def test_the_order_of_the_actuators_changes_nothing():
    usual, reversed_ = neuroevo.Walk(), neuroevo.Walk(knee_first())
    assert (reversed_.height, reversed_.frequency) == (usual.height, usual.frequency)
    arguments = (np, np.array([[0.1]]), np.array([[0.5, 0.3, 0.4]]))
    np.testing.assert_allclose(
        reversed_.gait.targets(*arguments)[:, ::-1], usual.gait.targets(*arguments), atol=1e-9
    )
    assert neuroevo.Walk(knee_first(), layout="as-written").height < 0.6 * usual.height


def test_a_robot_with_two_feet_in_the_air_is_stood_up():
    waving = "0 1.4 -2.7  0 0.9 -1.8  0 0.9 -1.8  0 1.4 -2.7"
    task = neuroevo.Walk(QUADRUPED.replace(HOME, waving))
    assert [foot.name for foot in task.legs.feet] == FEET
    np.testing.assert_allclose(task.legs.angles, [0, 0.9, -1.8] * 4, atol=0.15)


def test_a_hexapod_that_lies_flat_is_stood_up_with_its_knees_high():
    flat = hexapod().replace("0 0 0 0 0 -0.12", "0 0 0 0.12 0 0").replace("-60 60", "-130 130")
    task = neuroevo.Walk(flat)
    assert len(task.legs.feet) == 6
    assert task.height > 0.08
    assert (task.legs.angles[2::3] > 0.5).all()
    assert held_pose(task).qpos[2] == pytest.approx(task.base_height, rel=0.1)


@pytest.mark.parametrize(("robot", "base"), [("quadruped", "trunk"), ("humanoid", "pelvis")])
@pytest.mark.parametrize(("degrees", "forward"), [(-90, [0, -1, 0]), (90, [0, 1, 0])])
def test_forward_is_found_from_the_legs(robot, base, degrees, forward, capfd):
    text = (ROOT / f"envs/robots/{robot}.xml").read_text()
    turned = text.replace("<freejoint/>", f'<freejoint/> <frame euler="0 0 {np.radians(degrees)}">')
    task = neuroevo.Walk(re.sub(r"(</body>\s*</worldbody>)", r"</frame> \1", turned))
    np.testing.assert_allclose(task.base.axes[:, 0], forward, atol=1e-9)
    assert f"base: {base}" in (said := capfd.readouterr().err)
    assert f"forward {np.array(forward, float).tolist()}" in said


def test_a_shin_without_a_foot_stands_on_its_end():
    usual = neuroevo.Walk(without(QUADRUPED, "keyframe"))
    text = re.sub(r'<geom name="\w+" class="foot"/>', "", without(QUADRUPED, "keyframe"))
    task = neuroevo.Walk(text.replace('0 0 0 0 0 -0.2"', '0 0 0 0 0 -0.213"'))
    np.testing.assert_allclose(task.legs.angles, usual.legs.angles, atol=0.1)


def test_a_tail_is_no_leg():
    tail = """<body pos="-0.2 0 0"> <joint name="a" axis="0 0 1"/> <joint name="b"/>
        <geom size="0.01" fromto="0 0 0 -0.25 0 0"/> <body pos="-0.25 0 0"> <joint name="c"/>
        <geom size="0.01" fromto="0 0 0 -0.25 0 0"/> </body> </body>"""
    servos = "".join(f'<position joint="{name}" inheritrange="0"/>' for name in "abc")
    text = without(QUADRUPED, "keyframe").replace("<freejoint/>", "<freejoint/>" + tail)
    task = neuroevo.Walk(text.replace("</actuator>", servos + "</actuator>"))
    assert [foot.name for foot in task.legs.feet] == FEET


def test_a_wheel_is_refused_by_name():
    wheel = """<body pos="0 0 -0.213"> <joint name="axle"/>
        <geom type="cylinder" size="0.04 0.01" zaxis="0 1 0"/> </body>"""
    text = without(QUADRUPED, "keyframe").replace('<geom name="rear_left" class="foot"/>', wheel)
    with pytest.raises(neuroevo.UserError, match="the joint axle turns a wheel"):
        neuroevo.Walk(text)


@pytest.mark.parametrize("robot", ["quadruped", "humanoid"])
def test_the_mirror_is_that_of_the_controller_and_the_physics(robot):
    """Mirrored readings, half a cycle later, give the mirrored observation and targets."""
    walk = neuroevo.Walk(robot, history=1)
    observations, actions = task_mirrors(task_of(walk))
    random = np.random.default_rng(0)
    angles, speeds, action = random.normal(0, 0.1, (3, 1, walk.model.nu))
    gyro, gravity, command = random.normal(0, 0.1, (3, 1, 3))

    def mirrored(values, mirror=actions):
        return values[:, mirror.partners] * mirror.signs

    def step(flip, phase, angles, speeds, action):
        readings = SimpleNamespace(
            joint_positions=walk.legs.angles + angles,
            joint_velocities=speeds,
            gyro=gyro * [flip, 1, flip],
            gravity=gravity * [1, flip, 1],
            command=command * [1, flip, flip],
        )
        memory = {name: values[None] for name, values in walk.onboard_memory().items()}
        memory |= {"phase": np.array([[phase]]), "cycles_left": np.ones((1, 1))}
        for _ in range(2):  # the second has a history
            now = SimpleNamespace(**memory)
            observation = walk.observe_onboard(NUMPY, readings, now)
            targets, changes = walk.act_onboard(NUMPY, observation, action, now)
            memory |= changes
        return observation, targets - walk.legs.angles

    observation, targets = step(1, 0.1, angles, speeds, action)
    image, image_targets = step(-1, 0.6, *map(mirrored, (angles, speeds, action)))
    np.testing.assert_allclose(image, mirrored(observation, observations), atol=1e-6)
    np.testing.assert_allclose(image_targets, mirrored(targets), atol=1e-6)

    accelerations = []
    for each in (angles, mirrored(angles)):
        data = mujoco.MjData(walk.model)
        data.qpos = walk.legs.qpos
        data.qpos[2] += 1
        data.ctrl = walk.legs.angles + each[0]
        mujoco.mj_forward(walk.model, data)
        accelerations.append(data.qacc[None, walk.legs.dofs].copy())
    np.testing.assert_allclose(accelerations[1], mirrored(accelerations[0]), atol=1e-6)


def test_no_mirror_is_assumed_of_a_lopsided_robot_or_of_a_users_reward():
    class Mine(neuroevo.Walk):
        def reward(self, xp, data, action, velocity):
            return data.qpos[:, 1]

    lopsided = QUADRUPED.replace('pos="0.23 0 0.01" mass="0.3"', 'pos="0.23 0.1 0.01" mass="3"')
    assert neuroevo.Walk(lopsided).action_mirror is None
    assert Mine().action_mirror is None


def test_the_timestep_is_lengthened_only_where_the_motion_stays(capfd):
    fine = QUADRUPED.replace('"0.005"', '"0.002"')
    task = neuroevo.Walk(fine)
    assert (task.fused_frame_skip, task.frame_skip) == (4, 10)
    assert "timestep: 5 ms when fused" in capfd.readouterr().err
    assert neuroevo.Walk(fine, timestep="model").fused_frame_skip == 10
    explicit = fine.replace("implicitfast", "Euler").replace('kv="0.6"', 'kv="10"')
    assert neuroevo.Walk(explicit).fused_frame_skip > 5


def test_a_subclass_keeps_the_command_that_it_draws():
    class Forward(neuroevo.Walk):
        def start_memory(self, random):
            return {**super().start_memory(random), "command": [0.25, 0, 0]}

    task = Forward()
    hooks = Hooks(task)
    arrays = task.as_batch(mujoco.MjData(task.model), task.fields)
    arrays.time = np.array([1.0])
    for seed in range(5):
        data = hooks.data("observe", NUMPY, arrays, hooks.begin_on_host(arrays, [seed]))
        assert task.sense(NUMPY, data)["command"].tolist() == [[0.25, 0, 0]]


@pytest.mark.parametrize(
    ("flags", "algo", "generations"),
    [
        ({}, "ppo", 2000),
        ({"env_args": {"model": "humanoid"}}, "ppo", 3500),
        ({"env_args": {"model": "humanoid", "terrain": "rough"}}, "ppo", 8000),
        ({"env_args": {"model": "gone.xml"}}, "ppo", 2000),
        ({"population": 32}, "openes", None),
        ({"policy": "recurrent"}, "openes", None),
        ({"policy": "linear"}, "ppo", 2000),
    ],
)
def test_the_preset_follows_the_robot_and_the_settings(flags, algo, generations):
    config = new_config({"env": "robot/walk"} | flags, {}, settings_of)
    assert (config.algo, config.generations) == (algo, generations)


def test_the_holding_torques_keep_a_robot_in_its_pose():
    walk = neuroevo.Walk()
    data = mujoco.MjData(walk.model)
    data.qpos = walk.standing
    data.ctrl = walk.legs.angles + holding_torques(walk.legs) / walk.servos.kp
    mujoco.mj_step(walk.model, data, round(3 / walk.model.opt.timestep))
    assert abs(data.qpos[walk.legs.addresses] - walk.legs.angles).max() < 0.002
