"""What the robot tasks work out from a model, and what they say of one that they cannot use."""

import json
import re
from pathlib import Path

import mujoco
import numpy as np
import pytest
from PIL import Image

import neuroevo
from benchmarks.robots import feet_only_file
from neuroevo.evaluation.variation import Variation
from neuroevo.physics.support.blockers import find_blockers
from neuroevo.runs.formats import migrations, schema
from neuroevo.runs.formats.config_file import read_config
from neuroevo.settings.resolve import new_config
from neuroevo.tasks.robots.settings import WalkSettings
from support.helpers import ROOT
from support.mujoco_envs import needs

QUADRUPED = (ROOT / "envs/robots/quadruped.xml").read_text()
BARE_QUADRUPED = re.sub(r"<position kp=[^>]*>", "", QUADRUPED)  # its actuators have no defaults
DRONE = (ROOT / "envs/robots/drone.xml").read_text()
FEET = ["front_left", "front_right", "rear_left", "rear_right"]


def without(text, tag):
    return re.sub(rf"<{tag}>.*?</{tag}>", "", text, flags=re.DOTALL)


def hexapod():
    """Torque motors with gears, sprawling legs, no floor, no keyframe and no names."""
    legs = ""
    motors = ""
    for index, degrees in enumerate((40, -40, 90, -90, 140, -140)):
        legs += f"""<body euler="0 0 {degrees}"> <body pos="0.1 0 0">
          <joint name="a{index}" axis="0 0 1" range="-45 45"/> <geom fromto="0 0 0 0.03 0 0"/>
          <body pos="0.03 0 0">
            <joint name="b{index}" axis="0 1 0" range="-60 60"/> <geom fromto="0 0 0 0.08 0 0"/>
            <body pos="0.08 0 0">
              <joint name="c{index}" axis="0 1 0" range="-60 60"/> <geom fromto="0 0 0 0 0 -0.12"/>
        </body> </body> </body> </body>"""
        motors += "".join(f'<motor joint="{part}{index}"/>' for part in "abc")
    return f"""<mujoco> <option timestep="0.004"/>
      <default> <geom type="capsule" size="0.01"/> <joint armature="0.002"/>
        <motor gear="-2" ctrlrange="-1 1"/> </default>
      <worldbody> <body pos="0 0 0.3"> <freejoint/> <geom type="box" size="0.09 0.06 0.02"/>
        {legs} </body> </worldbody> <actuator> {motors} </actuator> </mujoco>"""


def held_pose(task, seconds=1.0):
    data = mujoco.MjData(task.model)
    data.qpos = task.legs.qpos
    data.ctrl = task.gait.rest
    mujoco.mj_step(task.model, data, round(seconds / task.model.opt.timestep))
    return data


def figures(env, episodes=4, **env_args):
    """Each episode's measures in MuJoCo itself, under a policy that does nothing."""
    settings = {"env_args": env_args, "policy": "linear", "sim": "mujoco", "max_episode_steps": 150}
    with neuroevo.Evaluator(env, **settings) as evaluator:
        result = evaluator(np.zeros((1, evaluator.parameters)), seeds=range(episodes))
    return {name: values[0].numpy() for name, values in result.measures.items()}


def test_the_shipped_quadruped_has_a_go1s_size(capfd):
    task = neuroevo.Walk()
    assert task.base.mass == pytest.approx(12.7, abs=0.1)
    assert [foot.name for foot in task.legs.feet] == FEET
    assert task.speeds.tolist() == [1.5, 0.8, 1.2]
    assert task.gait.groups[[0, 1]].tolist() == task.gait.groups[[3, 2]].tolist()  # a trot
    said = capfd.readouterr().err
    assert all(words in said for words in ("base: trunk", "front_left", "keyframe home", "kp 35"))


def test_straight_legs_are_bent_with_the_feet_under_the_hips():
    task = neuroevo.Walk(without(QUADRUPED, "keyframe"))
    hips, thighs, knees = task.legs.angles.reshape(4, 3).T
    assert (knees < -1.2).all()
    np.testing.assert_allclose(thighs, -knees / 2, atol=0.02)
    np.testing.assert_allclose(hips, 0, atol=0.02)


def test_a_hexapod_gets_servos_a_floor_and_a_tripod_gait(capfd):
    task = neuroevo.Walk(hexapod())
    assert task.gait.groups.tolist() in ([0, 1, 1, 0, 0, 1], [1, 0, 0, 1, 1, 0])
    assert task.speeds[0] < 1.2 < task.speeds[2]
    np.testing.assert_array_equal(task.model.actuator_forcerange, [[-2, 2]] * 18)
    assert held_pose(task).qpos[2] == pytest.approx(task.base_height, rel=0.1)
    said = capfd.readouterr().err
    assert "no floor" in said and "18 torque motors" in said


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.slow
def test_the_gait_alone_goes_the_way_of_the_command(axis):
    command = np.eye(3)[axis] * [0.4, 0.3, 0.8]
    found = figures("robot/walk", model=hexapod(), command=command, randomize=False, episodes=1)
    miss = found["settled_error"][0] / found["settled"][0]
    assert np.linalg.norm(miss) < 0.5 * command[axis]


def test_a_base_with_other_axes_walks_alike():
    spec = mujoco.MjSpec.from_string(without(QUADRUPED, "keyframe"))
    trunk = spec.body("trunk")
    spec.delete(trunk.joints[0])
    holder = mujoco.MjSpec()
    holder.compiler.degree = False
    base = holder.worldbody.add_body(name="base", euler=[np.pi / 2, 0, 0], pos=[0, 0, 1])
    base.add_freejoint()
    base.add_frame(euler=[-np.pi / 2, 0, 0]).attach_body(trunk, "robot/")
    pose = [0, 0.9, -1.8] * 4
    turned = neuroevo.Walk(holder, pose=pose)
    upright = neuroevo.Walk(pose=pose)
    np.testing.assert_allclose(turned.base.axes[:, 2], [0, 1, 0], atol=1e-9)
    phase = np.array([[0.1]])
    command = np.array([[0.5, 0.3, 0.4]])
    expected = upright.gait.targets(np, phase, command)
    np.testing.assert_allclose(turned.gait.targets(np, phase, command), expected, atol=1e-6)


def test_arguments_override_what_is_derived():
    pose = [0, 0.8, -1.6] * 4
    task = neuroevo.Walk(
        feet=["front_left_calf", "rear_right"], pose=pose, kp=20, speeds=[1, 0, 0], frequency=2
    )
    assert [foot.name for foot in task.legs.feet] == ["front_left", "rear_right"]
    assert task.legs.angles.tolist() == pose
    assert (task.model.actuator_gainprm[:, 0] == 20).all()
    assert task.speeds.tolist() == [1, 0, 0]
    assert task.frequency == 2


def test_randomization_has_the_stated_ranges():
    task = neuroevo.Walk(payload=0)
    drawn = Variation(task).arrays(range(200))
    for name in ("body_mass", "actuator_gainprm"):
        original = getattr(task.model, name)
        ratios = drawn[name][:, original != 0] / original[original != 0]
        assert (ratios.min(), ratios.max()) == pytest.approx((0.9, 1.1), abs=0.002)
    friction = drawn["geom_friction"][:, [task.base.floor, *task.legs.soles], 0]
    assert (friction.min(), friction.max()) == pytest.approx((0.4, 1.0), abs=0.02)
    assert not Variation(neuroevo.Walk(randomize=False)).names


def test_pushes_come_every_five_seconds():
    task = {"randomize": False, "push": 0.3, "distance": 0, "tilt": 0, "speed": 0}
    envs = neuroevo.make_vec("robot/hover", 64, env_args=task)
    names = neuroevo.Hover.observation_names
    speeds = [envs.reset(seed=0)[0]]
    speeds += [envs.step(np.zeros((64, 4)))[0] for _ in range(249)]
    horizontal = np.array(speeds)[:, :, names.index("speed_forward") :][:, :, :2]
    jumps = np.linalg.norm(np.diff(horizontal, axis=0), axis=2)
    assert (jumps > 0.02).sum(0).max() == 1  # the air slows a drone by less
    assert 0.27 < jumps.max() <= 0.3
    assert len(set(jumps.argmax(0))) > 40


def test_missing_visual_meshes_are_left_out(tmp_path, capfd):
    mesh = '<asset> <mesh file="shell.stl"/> </asset> <worldbody>'
    shell = '<freejoint/> <geom type="mesh" mesh="shell" contype="0" conaffinity="0" mass="0"/>'
    text = QUADRUPED.replace("<worldbody>", mesh).replace("<freejoint/>", shell)
    (tmp_path / "robot.xml").write_text(text)
    assert neuroevo.Walk("robot.xml").model.nmesh == 0
    assert "left out 1 of the meshes" in capfd.readouterr().err
    with pytest.raises(neuroevo.UserError, match=r"shell\.stl is missing, and the model collides"):
        neuroevo.Walk(text.replace('contype="0"', ""))


@pytest.mark.parametrize(
    ("robot", "feet"),
    [
        pytest.param(*row, marks=needs("playground"))
        for row in [("Go1", 4), ("Berkeley Humanoid", 2), ("G1", 2)]
    ],
)
def test_playgrounds_robots_fuse(robot, feet):
    model = feet_only_file(robot)
    task = neuroevo.Walk(model)
    assert len(task.legs.feet) == feet
    assert task.model.opt.iterations >= 100
    assert not find_blockers(task.fused_model, task.fields)


def with_actuators(text):
    """The quadruped, with this actuator for each JOINT."""
    return re.sub(r'<position joint=("\w+")[^>]*>', text.replace("JOINT", r"\1"), BARE_QUADRUPED)


def accelerations(model, task, ctrl):
    """In the air, with every joint moving."""
    data = mujoco.MjData(model)
    data.qpos = task.legs.qpos
    data.qpos[2] += 1
    data.qvel[6:] = np.linspace(-1, 1, 12)
    data.ctrl = ctrl
    mujoco.mj_forward(model, data)
    return data.qacc, data.qfrc_actuator[6:]


@pytest.mark.parametrize("gear", [8, -3])
def test_a_geared_motor_keeps_its_inertia_and_damping(gear):
    motor = f'<motor joint=JOINT gear="{gear}" ctrlrange="-4 4" armature="1e-3" damping=".02 .01"/>'
    task = neuroevo.Walk(with_actuators(motor))
    found, torques = accelerations(task.model, task, task.legs.angles + 0.1)
    own = mujoco.MjModel.from_xml_string(with_actuators(motor))
    np.testing.assert_allclose(found, accelerations(own, task, torques / gear)[0], atol=1e-8)
    assert task.onboard_constants()["model_damping"] == pytest.approx([0.1 + 0.02 * gear**2] * 12)


@pytest.mark.parametrize("gear", [1, -2])
@pytest.mark.parametrize("end", [0, 1])
def test_a_servo_with_an_offset_keeps_its_range(gear, end):
    servo = f"""<general joint=JOINT gear="{gear}" gainprm="10" biastype="affine"
        biasprm="-12 -20 -0.5" ctrlrange="-1 2"/>"""
    task = neuroevo.Walk(with_actuators(servo))
    own = mujoco.MjModel.from_xml_string(with_actuators(servo))
    beyond = (-100, 100)[end]
    found = accelerations(task.model, task, beyond * gear)[0]
    np.testing.assert_allclose(found, accelerations(own, task, beyond)[0], atol=1e-8)


def test_a_mixer_stays_within_the_rotors_forces():
    rotor = 'general gainprm="2" biastype="affine" biasprm="0.5" forcerange="0.5 2.5"'
    task = neuroevo.Hover(
        DRONE.replace('motor ctrlrange="0 5"', rotor).replace("<motor", "<general")
    )
    np.testing.assert_allclose(task.rotors.limits, [[0, 1]] * 4)
    np.testing.assert_allclose(2 * task.rotors.hover + 0.5, task.base.weight / 4)
    assert (task.rotors.hover + abs(task.rotors.mixer) <= 1 + 1e-9).all()


def test_simplified_actuators_are_direct_drives():
    servo = """<general joint=JOINT gear="2" gainprm="10" biastype="affine" dyntype="filter"
        biasprm="-12 -20 -0.5" ctrlrange="-1 2" damping="0.25"/>"""
    walk = neuroevo.Walk(with_actuators(servo), actuators="simplified")
    np.testing.assert_allclose(walk.servos.target_limits, [[-0.25, 0.5]] * 12)
    data = mujoco.MjData(walk.model)
    data.qvel[6:] = -1
    mujoco.mj_forward(walk.model, data)
    np.testing.assert_allclose(data.qfrc_passive[6:], 0.35)
    np.testing.assert_allclose(walk.onboard_constants()["model_damping"], 0.35)
    weak = DRONE.replace('ctrlrange="0 5"', 'ctrlrange="0 5" forcerange="0 1"')
    assert neuroevo.Hover(weak, actuators="simplified").rotors.limits.tolist() == [[0, 5]] * 4


FORMAT_2 = {"actuators": "simplified", **migrations._WALK_2}


def test_a_run_of_format_2_keeps_its_simplified_actuators(cli, monkeypatch):
    motor = '<motor joint=JOINT gear="8" ctrlrange="-3 3" armature="1e-3" damping=".02"/>'
    Path("robot.xml").write_text(with_actuators(motor))
    train = "train robot/walk --env-args model=robot.xml --out run --generations 1 --sim mujoco"
    train += " --population 2 --eval-episodes 1 --test-episodes 1 --max-episode-steps 5"
    replay = ("replay", "run", "--episodes", 1, "--json")
    read = WalkSettings.from_arguments
    with monkeypatch.context() as then:
        then.setattr(schema, "FORMAT_VERSION", 2)
        then.setattr(WalkSettings, "from_arguments", lambda given: read(given | FORMAT_2))
        cli(*train.split())
        figures = json.loads(cli(*replay).out)["figures"]

    monkeypatch.setattr(schema, "FORMAT_VERSION", max(3, schema.FORMAT_VERSION))
    assert json.loads(cli(*replay).out)["figures"] == figures
    assert json.loads(cli(*replay, "--env-args", "actuators=exact").out)["figures"] != figures
    resumed = cli("resume", "run", "--generations", 2).err
    assert all("its bound" in line for line in resumed.splitlines() if "warning" in line)
    assert neuroevo.load("run").task.env_args["actuators"] == "simplified"


@pytest.mark.parametrize("name", ["robot--walk", "robot--reach", "robot--hover", "Ant-v5"])
def test_a_preset_is_a_config_with_no_warning(name, capfd):
    config = read_config(ROOT / f"envs/{name}.toml")
    new_config({"env": "mine.py:Mine"}, config, None)
    assert capfd.readouterr().err == ""


def with_one_actuator(text):
    return BARE_QUADRUPED.replace(
        '<position joint="rear_left_hip"/>', f'<{text} name="odd" joint="rear_left_hip"/>'
    )


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("Walk", with_one_actuator('general dyntype="filter"'), "odd filters or delays"),
        ("Walk", with_one_actuator('motor delay="0.01" nsample="2"'), "odd filters or delays"),
        ("Walk", with_one_actuator('position gear="2" timeconst="0.1"'), "odd filters or delays"),
        ("Walk", with_one_actuator('motor ctrlrange="0 9"'), "odd cannot turn its joint both"),
        (
            "Walk",
            with_one_actuator('motor group="2"').replace(
                "<option", '<option actuatorgroupdisable="2"'
            ),
            "odd is disabled",
        ),
        (
            "Hover",
            DRONE.replace('ctrlrange="0 5"', 'forcerange="0 1"'),
            "front_left .*cannot hover",
        ),
        (
            "Hover",
            DRONE.replace('<motor name="rear_left"', '<general dyntype="integrator" name="odd"'),
            "odd must be a <motor",
        ),
    ],
    ids=lambda value: value[:20] if "<mujoco" not in value else "",
)
def test_an_actuator_that_the_task_would_change_is_refused_by_name(task, text, message):
    with pytest.raises(neuroevo.UserError, match=f"actuator {message}"):
        getattr(neuroevo, task)(text)


URDF = '<robot name="r"> <link name="base"/> </robot>'
FOOTLESS = QUADRUPED.replace(
    '<geom type="capsule"', '<geom contype="0" conaffinity="0" type="capsule"'
)
WHEELED = QUADRUPED.replace(
    '<position joint="rear_left_hip"/>', '<velocity name="wheel" joint="rear_left_hip"/>'
)


@pytest.mark.parametrize(
    ("env", "text", "arguments", "message"),
    [
        (
            "walk",
            without(QUADRUPED, "keyframe").replace("<freejoint/>", ""),
            [],
            "add <freejoint/>",
        ),
        ("walk", without(without(QUADRUPED, "keyframe"), "actuator"), [], "has no actuators"),
        ("walk", FOOTLESS, [], "cannot find two feet"),
        ("walk", QUADRUPED.replace('"0.005"', '"1e-9"'), [], "must be at least 1e-06 s"),
        ("hover", DRONE.replace('"0.01"', '"1e-6"'), [], "whole number from 1 to 10,000"),
        ("walk", URDF, [], "has no actuators"),
        ("walk", "<mujoco> <worldbody>", [], "MuJoCo cannot read the model"),
        ("walk", WHEELED, [], "actuator wheel must be a <motor> or a <position>"),
        ("walk", DRONE, [], "train robot/hover"),
        ("hover", QUADRUPED, [], "train robot/walk"),
        ("hover", DRONE.replace('"0 5"', '"0 1"'), [], "cannot hover"),
        ("walk", QUADRUPED, ["model=gone.xml"], "no model file gone.xml"),
        ("walk", QUADRUPED, ['feet=["front_lft"]'], "did you mean front_left"),
        ("walk", QUADRUPED, ["feet=3"], "feet must be a list of names"),
        ("walk", QUADRUPED, ["pose=sit"], "unknown keyframe 'sit'"),
        ("walk", QUADRUPED, ["pose=[1, 2]"], "a list of 12 angles"),
        ("walk", QUADRUPED, ["command=[1, 0]"], "must be 3 numbers"),
        ("walk", QUADRUPED, ["nosie=0"], "did you mean noise"),
        ("walk", QUADRUPED, ["latency=-1"], "latency -1 must be at least 0"),
        ("walk", QUADRUPED, ["base=front_left_hip"], "has a free joint"),
        ("wlak", QUADRUPED, [], "did you mean robot/walk"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_gets_one_message(env, text, arguments, message, cli, tmp_path):
    (tmp_path / "robot.xml").write_text(text)
    result = cli("train", f"robot/{env}", "--env-args", "model=robot.xml", *arguments, status=2)
    assert message in result.err
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_a_drone_learns_to_hover_and_replays_from_any_folder(cli, tmp_path, monkeypatch):
    (tmp_path / "drone.xml").write_text(DRONE)
    cli(
        "train", "robot/hover", "--env-args", "model=drone.xml", "--generations", 60, "--out", "run"
    )
    monkeypatch.chdir("run")
    found = json.loads(cli("replay", ".", "--json", "--episodes", 20).out)["figures"]
    assert found["measure/crashes"] == 0
    assert found["measure/mean_distance"] < 0.25


@pytest.mark.slow
def test_the_shipped_policy_follows_a_fixed_command_and_its_video_says_so(cli):
    command = ("replay", "robot-walk", "--env-args", "command=[1.0, 0, 0]", "--json")
    found = json.loads(cli(*command, "--episodes", 4).out)["figures"]
    assert found["measure/speed_miss"] < 0.2
    cli(*command, "--episodes", 1, "--max-episode-steps", 2, "--video", "walk.gif", "--width", 320)
    corner = np.asarray(Image.open("walk.gif").convert("L"))[:30]
    assert (corner > 200).sum() > 100  # the caption's white letters, against a black sky
