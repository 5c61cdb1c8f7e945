"""Whole episodes of awkward models end where they do in plain MuJoCo, on every engine."""

import copy

import mujoco
import numpy as np
import pytest

import neuroevo
from support.mujoco_envs import needs

pytestmark = pytest.mark.slow

ENGINES = ["fused", "mujoco", *(pytest.param(sim, marks=needs(sim)) for sim in ("mjx", "warp"))]


class Driven(neuroevo.MujocoTask):
    """Holds its controls, and observes its fields."""

    reset_noise = 0.0
    max_episode_steps = 100

    def __init__(self, xml, ctrl=(0.0,), fields=("qpos", "qvel")):
        super().__init__(xml)
        self.ctrl = ctrl
        self.fields = fields

    def action_to_controls(self, xp, data, action):
        return 0 * action + xp.asarray(np.array(self.ctrl))

    def observe(self, xp, data):
        arrays = [getattr(data, name).reshape(len(data.qpos), -1) for name in self.fields]
        return xp.concatenate(arrays, axis=1)

    def reward(self, xp, data, action, velocity):
        return velocity


def last_observations(task, sim, seeds=(0,)):
    with neuroevo.Evaluator(lambda: task, policy="linear", sim=sim) as evaluator:
        result = evaluator(np.zeros((1, evaluator.parameters)), seeds=seeds)
    assert result.returns.isfinite().all()
    return result.measures["final_observation"][0].numpy()


def in_plain_mujoco(task, model=None):
    model = model or task.model
    data = mujoco.MjData(model)
    if task.start_keyframe:
        mujoco.mj_resetDataKeyframe(model, data, model.key(task.start_keyframe).id)
    data.ctrl = task.ctrl
    mujoco.mj_step(model, data, task.max_episode_steps * task.frame_skip)
    return np.hstack([np.ravel(getattr(data, name)) for name in task.fields])


def assert_ends_alike(task, sim="fused", tolerance=1e-3):
    assert last_observations(task, sim)[0] == pytest.approx(in_plain_mujoco(task), abs=tolerance)


TRICYCLE = """<mujoco> <option timestep="0.005"/> <worldbody> <geom type="plane" size="0 0 1"/>
  <body pos="0 0 0.08"> <freejoint/> <geom type="box" size="0.15 0.08 0.02" mass="2"/>
    <geom name="skid" size="0.03" pos="0.12 0 -0.05" friction="%g" priority="1"/>
    <body pos="-0.1 0.12 0"> <joint name="left" axis="0 1 0" damping="0.02"/>
      <geom size="0.08" mass="0.2"/> </body>
    <body pos="-0.1 -0.12 0"> <joint name="right" axis="0 1 0" damping="0.02"/>
      <geom size="0.08" mass="0.2"/> </body>
  </body> </worldbody>
  <actuator> <motor joint="left"/> <motor joint="right"/> </actuator> </mujoco>"""


@pytest.mark.parametrize("friction", [0, 0.001, 0.005])
def test_a_skid_with_next_to_no_friction(friction):
    task = Driven(TRICYCLE % friction, (0.2, 0.15), ("qpos",))
    task.frame_skip = 4
    expected = in_plain_mujoco(task)[:3]
    assert expected[0] > 0.5
    assert last_observations(task, "fused")[0, :3] == pytest.approx(expected, abs=5e-3)


def test_a_friction_that_is_drawn_near_zero():
    class Slippery(Driven):
        def vary_model(self, model, random):
            model.geom("skid").friction[0] = random.uniform(0, 0.002)

    task = Slippery(TRICYCLE % 1, (0.2, 0.15), ("qpos",))
    task.frame_skip = 4
    fused, expected = (last_observations(task, sim, range(8))[:, :3] for sim in ("fused", "mujoco"))
    assert fused == pytest.approx(expected, abs=5e-3)


DUMBBELL = """<mujoco> <option timestep="0.005"/> <worldbody> <geom type="plane" size="0 0 1"/>
  <geom type="box" size="0.5 0.5 0.1" pos="0 0 0.1"/> <geom size="0.1" pos="2 0 0"/>
  <body name="dumbbell" pos="0 0 0.25" simple="false"> <freejoint name="free"/>
    <geom size="0.05" pos="0.1 0 0"/> <geom size="0.05" pos="-0.1 0 0"/> </body>
  </worldbody> <actuator> <motor joint="free"/> </actuator> </mujoco>"""


@pytest.mark.parametrize("sim", ENGINES)
def test_a_varied_model_is_as_after_mj_setconst(sim):
    class Loaded(Driven):
        def vary_model(self, model, random):
            model.body("dumbbell").ipos[[0, 2]] = (0.03, -0.03)
            model.body("dumbbell").mass *= 5

    task = Loaded(DUMBBELL, fields=("qpos",))
    model = copy.copy(task.model)
    task.vary_model(model, None)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    assert last_observations(task, sim)[0] == pytest.approx(in_plain_mujoco(task, model), abs=1e-5)


PADDLE = """<mujoco> <option timestep="0.005"/> <worldbody>
  <body mocap="true" pos="1 0 0"> <geom type="box" size="0.3 0.3 0.05"/> </body>
  <body pos="0 0 0.7"> <joint name="z" type="slide"/> <geom size="0.1"/> </body>
  </worldbody> <actuator> %s </actuator> <sensor> <clock/> </sensor>
  <keyframe> <key name="raised" time="3" mpos="0 0 0.5" mquat="0.99 0.1 0 0" %s/> </keyframe>
</mujoco>"""
FILTERED = ('<general joint="z" dyntype="filter" dynprm="1"/>', 'act="20"')


@pytest.mark.parametrize("sim", ENGINES)
def test_an_episode_starts_with_all_of_its_keyframe(sim):
    parts = ('<motor joint="z"/>', "") if sim == "fused" else FILTERED
    fields = ("qpos", "time", "mocap_pos", "sensordata", *(() if sim == "fused" else ("act",)))
    task = Driven(PADDLE % parts, fields=fields)
    task.start_keyframe = "raised"
    assert_ends_alike(task, sim)


def test_the_hooks_before_a_step_see_the_keyframes_time():
    class Timed(Driven):
        start_keyframe = "raised"
        max_episode_steps = 1

        def action_to_controls(self, xp, data, action):
            return data.time[:, None]

    task = Timed(PADDLE % ('<motor joint="z"/>', ""), fields=("qpos", "ctrl", "cfrc_ext"))
    assert last_observations(task, "mujoco")[0, 1] == 3


ARM = """<mujoco> <option timestep="0.005"/> <worldbody>
  <geom type="plane" size="0 0 1" solref="%s" priority="1"/>
  <body pos="0 0 0.12"> <joint type="slide"/> <joint name="ball" type="ball" damping="0.05"/>
    <geom size="0.1" condim="1"/> </body> </worldbody>
  <actuator> <position joint="ball" gear="0 0 %g" kp="0.5"/> </actuator> </mujoco>"""


@pytest.mark.parametrize(
    ("solref", "gear", "ctrl"),
    [("0.02 1", 1, 4.0), ("0.02 1", 0.5, -5.5), ("0.02 -50", 1, 0.0), ("-1000 1", 1, 0.0)],
)
def test_a_ball_servo_past_half_a_turn_and_a_solref_of_mixed_signs(solref, gear, ctrl):
    assert_ends_alike(Driven(ARM % (solref, gear), (ctrl,)))


def test_actuation_that_is_disabled():
    fields = ("qpos", "actuator_length", "actuator_velocity", "actuator_force", "qfrc_actuator")
    xml = """<mujoco> <option> <flag actuation="disable"/> </option> <worldbody>
      <body> <joint name="z" type="slide"/> <geom size="0.1"/> </body>
      <body pos="1 0 0" gravcomp="1"> <joint type="slide" actuatorgravcomp="true"/>
        <geom size="0.1"/> </body>
    </worldbody> <actuator> <position joint="z" kp="50" kv="5"/> </actuator> </mujoco>"""
    assert_ends_alike(Driven(xml, (1.0,), fields))


def test_a_level_mesh_rests_on_the_vertices_that_mujoco_takes():
    """A face with many vertices is held up by four, and which four depends on a tie."""
    angles = np.linspace(0, 2 * np.pi, 11)[:-1] + 0.2
    ring = np.column_stack([0.1 * np.cos(angles), 0.06 * np.sin(angles)])
    vertices = [
        *(f"{x} {y} 0" for x, y in ring),
        *(f"{x / 2 + 0.02} {y / 2} 0.04" for x, y in ring),
    ]
    xml = f"""<mujoco> <asset> <mesh name="sole" vertex="{" ".join(vertices)}"/> </asset>
      <worldbody> <geom type="plane" size="0 0 1"/>
        <body pos="0 0 -0.001"> <freejoint name="free"/> <geom type="mesh" mesh="sole"/> </body>
      </worldbody> <actuator> <motor joint="free"/> </actuator> </mujoco>"""
    task = Driven(xml)
    task.max_episode_steps = 1
    assert_ends_alike(task, tolerance=1e-5)
