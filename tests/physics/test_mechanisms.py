"""Equalities, spatial tendons and activations, each on a small model, against MuJoCo."""

import mujoco
import numpy as np
import pytest

from neuroevo.evaluation.check.agreement import visit
from neuroevo.physics.links import Mechanism
from neuroevo.physics.model import Model
from neuroevo.physics.translation_invariance import free_slides
from support.one_step import Reader, assert_close, mujoco_step, stepped

pytestmark = pytest.mark.slow

ARMS = """<mujoco>
  <option timestep="0.004" integrator="{integrator}"/>
  <default>
    <geom contype="0" conaffinity="0"/> <joint damping="0.02" armature="0.002"/>
  </default>
  <worldbody>
    <site name="hook" pos="-0.2 0.05 1.25"/> <site name="above" pos="0 0 1.2"/>
    <site name="ring" pos="0.25 0.02 1.21"/> <geom name="ring" size="0.04" pos="0.25 0.02 1.2"/>
    <geom name="drum" type="cylinder" size="0.08 0.1" pos="0 0 1.1" zaxis="0.1 1 0"/>
    <body name="upper" pos="0 0 1">
      <joint name="shoulder" type="ball"/> <geom type="capsule" size="0.03" fromto="0 0 0 0.3 0 0"/>
      <site name="upper" pos="0.15 0 0.03"/> <site name="elbow" pos="0.3 0 0.1"/>
      <geom name="elbow" size="0.05" pos="0.3 0 0"/>
      <body name="lower" pos="0.3 0 0">
        <joint name="elbow" axis="0 1 0" ref="10"/>
        <geom type="capsule" size="0.03" fromto="0 0 0 0.3 0 0"/>
        <site name="hand" pos="0.3 0.02 0.01" euler="20 30 40"/>
      </body>
    </body>
    <body name="crank" pos="0.6 0.3 1">
      <joint name="crank" axis="1 0 0.3"/> <joint name="slide" type="slide" axis="0 1 0"/>
      <geom type="capsule" size="0.03" fromto="0 0 0 0 -0.3 0"/> <site name="pin" pos="0 -0.28 0"/>
    </body>
    <body name="load" pos="0.6 0.02 1" euler="20 30 30">
      <freejoint/> <geom type="box" size="0.03 0.05 0.04"/> <site name="load" pos="0 0 0.01"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder" gear="1 2 3" ctrlrange="-1 1"/> <motor joint="crank" ctrlrange="-2 2"/>
    <position joint="elbow" kp="5" ctrlrange="-2 2"/> <motor site="load" gear="1 0 9 0 0.05 0"/>
  </actuator>
  {parts}
</mujoco>"""

LOOPS = """<equality>
    <connect body1="lower" body2="crank" anchor="0.3 0 0"/>
    <weld body1="load" body2="lower" anchor="0.1 0.05 0" torquescale="0.3"/>
    <connect body1="upper" anchor="0.2 0 0" active="false"/>
  </equality>"""
SITES = """<equality>
    <connect site1="pin" site2="hand" solimp="0.99 0.999 0.001"/>
    <weld site1="hand" site2="load" solref="0.1 0.7"/>
  </equality>"""
GEARS = """<tendon>
    <fixed name="sum"> <joint joint="crank" coef="1"/> <joint joint="slide" coef="-2"/> </fixed>
    <spatial name="rope"> <site site="hook"/> <site site="load"/> </spatial>
  </tendon> <equality>
    <joint joint1="crank" joint2="elbow" polycoef="0.02 0.5 0.3 -0.1 0.05"/>
    <tendon tendon1="rope" tendon2="sum" polycoef="0 0.2 0.1 0 0"/> <joint joint1="slide"/>
  </equality>"""
ROPES = """<tendon>
    <spatial name="over" stiffness="40" damping="1" range="0 0.95" frictionloss="0.3">
      <site site="hook"/> <geom geom="drum" sidesite="above"/> <site site="upper"/>
      <geom geom="elbow" sidesite="elbow"/> <site site="hand"/> </spatial>
    <spatial name="forked" stiffness="10">
      <site site="hook"/> <geom geom="drum"/> <site site="pin"/> <pulley divisor="2"/>
      <site site="hook"/> <geom geom="elbow"/> <site site="hand"/> </spatial>
    <spatial stiffness="100" damping="3" springlength="0 0.9">
      <site site="hook"/> <geom geom="ring" sidesite="ring"/> <site site="load"/> </spatial>
  </tendon>
  <actuator> <position tendon="forked" kp="10" kv="1" ctrlrange="0.8 1.4"/> </actuator>"""
FILTERS = """<actuator>
    <general joint="crank" dyntype="filter" dynprm="0.05" gainprm="2" actrange="-0.2 0.4"/>
    <position joint="slide" kp="30" kv="2" timeconst="0.003" ctrlrange="-0.2 0.2"/>
    <intvelocity joint="elbow" kp="3" kv="0.2" actrange="-0.1 0.1"/>
    <intvelocity joint="shoulder" gear="0 1 0" kp="3" actrange="-9 9" ctrlrange="0 20"/>
    <general joint="crank" dyntype="filterexact" dynprm="0.01" actearly="true" gaintype="affine"
        gainprm="0.5 0 -0.3" ctrlrange="0 1"/>
  </actuator>"""


@pytest.mark.parametrize(
    ("parts", "integrator"),
    [
        pytest.param(LOOPS, "Euler", id="loops"),
        pytest.param(SITES, "implicitfast", id="sites"),
        pytest.param(GEARS, "Euler", id="gears"),
        pytest.param(ROPES, "implicitfast", id="ropes"),
        pytest.param(FILTERS, "implicitfast", id="filters"),
        pytest.param(FILTERS, "RK4", id="filters-RK4"),
    ],
)
def test_a_step_agrees_with_mujoco(parts, integrator):
    model = mujoco.MjModel.from_xml_string(ARMS.format(parts=parts, integrator=integrator))
    visits = visit(Reader(model, frame_skip=5), 600)
    states = (visits.qpos, visits.qvel, visits.ctrl, visits.act)
    fields = ("qvel", "cfrc_ext", "qfrc_constraint", *["act"][: model.na])
    found = stepped(Reader(model, fields, frame_skip=3), *states).observations.numpy()
    datas = [mujoco_step(model, *state, steps=3) for state in zip(*states, strict=True)]
    for name in fields:
        expected = np.array([np.ravel(getattr(data, name)) for data in datas])
        own, found = np.split(found, [expected.shape[1]], axis=1)
        assert_close(own, expected, name)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ("", [2, 1, 0]),
        ('<equality> <connect body1="arm" body2="ball" anchor="0 0 1"/> </equality>', [2, 1, 0]),
        ('<equality> <connect body1="arm" anchor="0 0 1"/> </equality>', []),
        ('<equality> <weld body1="arm" active="false"/> </equality>', [2, 1, 0]),
        ('<tendon> <spatial> <site site="hook"/> <site site="arm"/> </spatial> </tendon>', []),
    ],
)
def test_a_robot_that_is_tied_to_the_world_is_not_moved_to_the_origin(parts, expected):
    xml = f"""<mujoco> <worldbody> <site name="hook" pos="0 0 1"/>
      <body name="ball"> <freejoint/> <geom size="0.1"/>
        <body name="arm"> <joint/> <geom size="0.1"/> <site name="arm"/> </body> </body>
      </worldbody> {parts} </mujoco>"""
    assert free_slides(Mechanism(Model(mujoco.MjModel.from_xml_string(xml)))) == expected
