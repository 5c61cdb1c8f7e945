"""A URDF is read as it is."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import neuroevo
from neuroevo.tasks.mirror import task_mirrors
from support.helpers import Contestants
from support.one_step import task_of
from support.urdfs import PUPPY, joint, link, write_puppy

WORLD = '<link name="world"/>' + joint("fix", "world", "base_link", "0 0 0.3") + "</robot>"


def test_it_gets_a_free_base_servos_and_its_meshes(capfd):
    task = neuroevo.Walk(write_puppy())
    assert task.base.mass == pytest.approx(3.52, abs=1e-3)
    assert [foot.name for foot in task.legs.feet] == ["fl_foot", "fr_foot", "rl_foot", "rr_foot"]
    assert task.model.actuator_forcerange.tolist() == [[-6, 6]] * 12
    assert task.model.geom_aabb[:, 3:].max(1)[task.model.geom_type == 7].max() == pytest.approx(
        0.12
    )
    assert "left out 1 of the meshes" in capfd.readouterr().err


def test_the_gait_and_the_exported_targets_keep_to_the_velocity_limits():
    task = neuroevo.Walk(write_puppy())
    assert task.gait.joint_speeds(task.speeds).max() == pytest.approx(0.8 * 12, rel=0.02)
    policy = Contestants(task_of(task), "linear", 3).policy(2)
    control = runpy.run_path(str(neuroevo.export(policy, "puppy.py")))["control"]
    readings = np.random.default_rng(0).normal(size=(30, 33))
    targets = [control(*np.split(row, [12, 24, 27, 30])) for row in readings]
    assert abs(np.diff(targets, axis=0)).max() == pytest.approx(12 * 0.02, rel=1e-3)


@pytest.fixture(scope="module")
def puppy(tmp_path_factory):
    return neuroevo.Walk(write_puppy(PUPPY, tmp_path_factory.mktemp("puppy")))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("</robot>", WORLD),
        lambda text: text.replace("package://puppy_description/", "../"),
        lambda text: text.replace("package://", "file:///home/me/ws/src/"),
        lambda text: text.replace("/meshes/", "\\meshes\\"),
        lambda text: text.replace("leg.STL", "leg.dae"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text,
        lambda text: text.replace(
            'child link="body"/> <origin xyz="0 0 0"', 'child link="body"/> <origin xyz="0 0 0.28"'
        ),
        lambda text: text.replace(
            'child link="body"/> <origin', 'child link="body"/> <origin rpy="-1.5707963 0 0"'
        ),
        lambda text: text.replace("_joint", "-joint 1"),
    ],
    ids=[
        "fixed to world",
        "relative",
        "moved",
        "backslashes",
        "dae",
        "bom",
        "blank line",
        "footprint",
        "y up",
        "names",
    ],
)
def test_other_ways_to_write_it_give_the_same_robot(change, puppy):
    found = neuroevo.Walk(write_puppy(change(PUPPY), Path("other")))
    for name in ("height", "base_height"):
        assert getattr(found, name) == pytest.approx(getattr(puppy, name), abs=1e-4)
    assert task_mirrors(task_of(found))


def test_a_mimic_joint_in_a_leg_follows_in_the_pose():
    ankle = """<joint name="fl_toe" type="revolute"> <limit lower="0" upper="2.5"/>
      <mimic joint="fl_knee_joint" multiplier="-1"/>"""
    task = neuroevo.Walk(write_puppy(PUPPY.replace('<joint name="fl_toe" type="fixed">', ankle)))
    knee, toe = (
        task.legs.qpos[task.model.joint(name).qposadr[0]] for name in ("fl_knee_joint", "fl_toe")
    )
    assert toe == -knee > 1


@pytest.mark.parametrize("limit", [0, -1])
def test_such_limits_are_none(limit):
    text = PUPPY.replace('effort="6" velocity="12"', f'effort="{limit}" velocity="{limit}"')
    servos = neuroevo.Walk(write_puppy(text)).servos
    assert np.isinf(servos.speed_limits).all() and np.isinf(servos.torque_limits).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("leg.STL", "lost.stl", "fl_shin collides with the mesh .*lost.stl"),
        ("</robot>", "", "the URDF is not valid XML"),
        ('velocity="12"', 'velocity="fast"', "velocity of the joint fl_knee_joint is 'fast'"),
        ('<child link="body"/>', '<child link="bdy"/>', "MuJoCo cannot read the model"),
        (
            '<robot name="puppy">',
            '<robot xmlns:xacro="http://ros.org/wiki/xacro"> <xacro:include filename="a"/>',
            "xacro template",
        ),
    ],
)
def test_a_fault_is_named(old, new, message):
    with pytest.raises(neuroevo.UserError, match=message):
        neuroevo.Walk(write_puppy(PUPPY.replace(old, new)))


def test_an_arm_stays_fixed_and_a_mimic_joint_gets_no_motor():
    rod = '<cylinder radius="0.01" length="0.1"/>'
    names = ["stand", "turret", "upper", "lower", "jaw", "other_jaw"]
    joints = [
        joint("waist", "stand", "turret", "0 0 0.2", "0 0 1"),
        joint("shoulder", "turret", "upper", "0 0 0.2", "0 1 0"),
        joint("elbow", "upper", "lower", "0 0 0.2", "0 1 0", "0.5 2"),
        joint("jaw", "lower", "jaw", "0.03 0 0.2", "0 1 0"),
        joint("other", "lower", "other_jaw", "-0.03 0 0.2", "0 1 0").replace(
            "<axis", '<mimic joint="jaw" multiplier="-1"/> <axis'
        ),
    ]
    links = [link(name, 0.2, rod, 0.1) for name in names]
    task = neuroevo.Reach(f'<robot name="arm"> {"".join(links + joints)} </robot>')
    assert task.action_names == ["waist", "shoulder", "elbow"]
    assert task.model.nv == 5


def test_check_reads_it_too(cli):
    assert "fuses" in cli("check", write_puppy(), "--states", 0).out
