"""Things that rest or are held stay where MuJoCo has them, over thousands of steps."""

import mujoco
import numpy as np
import pytest

from support.one_step import Reader, mujoco_step, stepped
from support.random_models import prism, text

pytestmark = pytest.mark.slow

SCENE = f"""<mujoco>
  <asset> <mesh name="prism" vertex="{text(prism(7, 0.08, 0.04))}"/>
    <hfield name="level" nrow="9" ncol="9" size="0.4 0.4 0.1 0.1"/> </asset>
  <worldbody> <geom {{ground}}/> <site name="idle"/> {{bodies}} </worldbody>
  <actuator> <motor site="idle"/> </actuator>
</mujoco>"""
TABLE = 'type="box" size="0.4 0.4 0.1" pos="0 0 -0.1"'
LEVEL_FIELD = 'type="hfield" hfield="level"'
# Each is 8 cm high.
MESH = 'type="mesh" mesh="prism"'
CYLINDER = 'type="cylinder" size="0.06 0.04"'
BOX = 'type="box" size="0.05 0.04 0.04"'


def after(model, steps, qpos, qvel, ctrl):
    definition = Reader(model, ("qpos", "qvel"), frame_skip=steps)
    row = stepped(definition, qpos[None], qvel[None], ctrl[None]).observations[0].numpy()
    return row[: model.nq], row[model.nq :]


@pytest.mark.parametrize(
    ("ground", "geoms"),
    [(TABLE, [MESH, CYLINDER, BOX]), (LEVEL_FIELD, [CYLINDER]), (LEVEL_FIELD, [MESH])],
    ids=["stack", "cylinder", "mesh"],
)
def test_it_rests_at_mujocos_height_and_creeps_no_more(ground, geoms):
    bodies = "".join(
        f"""<body pos="{0.013 + 0.004 * level} 0.007 {0.041 + 0.081 * level}"
            euler="0.1 0.2 {20 * level + 5}"> <freejoint/> <geom {geom}/> </body>"""
        for level, geom in enumerate(geoms)
    )
    model = mujoco.MjModel.from_xml_string(SCENE.format(ground=ground, bodies=bodies))
    start = (model.qpos0, np.zeros(model.nv), np.zeros(1))
    settled = after(model, 1000, *start)
    later, _ = after(model, 1000, *after(model, 1000, *settled, np.zeros(1)), np.zeros(1))
    expected = mujoco_step(model, *start, steps=3000).qpos
    assert abs(later - expected)[2::7].max() < 1e-4
    # MuJoCo's soft contacts let a stack that is off its center slide by 0.02 mm a second.
    slide = expected - mujoco_step(model, *start, steps=1000).qpos
    assert abs(later - settled[0] - slide).reshape(-1, 7)[:, :3].max() < 1e-5


def finger(name, side):
    """Two parallel links carry a pad. A connect closes their loop."""
    link = '<geom type="capsule" size="0.004" fromto="0 0 0 0 0 0.05" contype="0" conaffinity="0"/>'
    return f"""
      <body name="{name}_driver" pos="0 {0.04 * side} 0"> {link}
        <joint name="{name}" axis="{side} 0 0"/>
        <body name="{name}_pad" pos="0 0 0.05"> <joint axis="1 0 0"/>
          <geom type="mesh" mesh="pad" pos="0 0 0.03"/> </body> </body>
      <body name="{name}_follower" pos="0 {0.06 * side} 0"> <joint axis="1 0 0"/> {link} </body>"""


PAD = [[x, y, z] for x in (-0.012, 0.012) for y in (-0.004, 0.004) for z in (-0.015, 0.015)]
GRIPPER = f"""<mujoco>
  <option cone="elliptic" impratio="10" gravity="0 0 0"/>
  <default> <joint damping="0.01" armature="0.001"/>
    <equality solref="0.005 1" solimp="0.95 0.99 0.001"/> </default>
  <asset> <mesh name="pad" vertex="{text(PAD)}"/> </asset>
  <worldbody> {finger("left", 1)} {finger("right", -1)}
    <body pos="0.001 0 0.078"> <freejoint name="cube"/>
      <geom type="box" size="0.02 0.02 0.02"/> </body>
  </worldbody>
  <equality> <joint joint1="left" joint2="right"/>
    <connect body1="left_follower" body2="left_pad" anchor="0 0 0.05"/>
    <connect body1="right_follower" body2="right_pad" anchor="0 0 0.05"/> </equality>
  <actuator> <motor joint="left"/> <motor joint="cube" gear="0 0 1 0 0 0"/> </actuator>
</mujoco>"""


def test_a_gripper_with_closed_loops_holds_a_cube_against_a_pull():
    model = mujoco.MjModel.from_xml_string(GRIPPER)
    closed = mujoco_step(model, model.qpos0, 0, [0.5, 0], steps=500)
    start = (closed.qpos, closed.qvel, np.array([0.5, 2.0]))
    qpos, _ = after(model, 1000, *start)
    expected = mujoco_step(model, *start, steps=1000).qpos
    assert abs(qpos[6:9] - closed.qpos[6:9]).max() < 2e-3
    assert abs(qpos - expected).max() < 1e-4
