"""What cannot be fused is refused by name, and `neuroevo check` says what to change."""

import json
from pathlib import Path

import mujoco
import pytest

import neuroevo
from neuroevo.evaluation.lockstep.accelerated import model_for
from neuroevo.physics import solver
from neuroevo.physics.constraints.softness import Softness
from neuroevo.physics.support import allowed, collisions
from neuroevo.physics.support.blockers import find_blockers, short_solver
from support.random_models import prism
from support.random_models import text as numbers

MODEL = """<mujoco>
  <option timestep="0.01"> <flag/> </option>
  <worldbody>
    <geom type="plane" size="0 0 1"/> <site name="hook" pos="0 0 2"/>
    <body name="arm" pos="0 0 1">
      <joint name="lift" type="slide" range="-2 1"/> <joint name="turn"/>
      <geom name="hand" size="0.1"/> <site name="tip"/>
    </body>
    <body name="load" pos="1 0 1"> <joint name="drop" type="slide"/> <geom size="0.1"/> </body>
  </worldbody>
  <actuator> <motor name="winch" joint="lift"/> </actuator>
</mujoco>"""
CAPSTAN = """<tendon> <spatial name="rope" stiffness="1">
  <site site="hook"/> <site site="tip" capstan="0.2"/> <site site="hook"/> </spatial> </tendon>"""
RANGEFINDER = '<sensor><rangefinder name="eye" site="tip" data="normal"/></sensor><actuator>'
MANY_JOINTS = '<body><joint/><geom size="1" contype="0" conaffinity="0"/></body>' * 62


def changed(*replacements):
    xml = MODEL
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in xml
        xml = xml.replace(old, new, 1)
    return xml


def blockers_of(xml, fields=()):
    return list(map(str, find_blockers(mujoco.MjModel.from_xml_string(xml), fields)))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("<actuator>", CAPSTAN + "<actuator>", 'tendons with capstan friction (tendon "rope")'),
        ("<motor", '<general dyntype="muscle"', 'dyntype="muscle" (actuator "winch")'),
        ('joint="lift"/>', 'site="tip" refsite="hook"/>', 'a refsite (actuator "winch")'),
        ('joint="lift"/>', 'jointinparent="lift"/>', "a jointinparent transmission"),
        ("<motor", '<general gaintype="user"', 'gaintype="user"'),
        ("<motor", '<motor armature="1"', 'armature on <actuator> (actuator "winch")'),
        (
            'name="turn"',
            'name="turn" damping="1 2"',
            'polynomial damping on <joint> (joint "turn")',
        ),
        ('name="hand"', 'name="hand" fluidshape="ellipsoid"', 'fluidshape="ellipsoid" on <geom>'),
        ('range="-2 1"', 'range="0 1" margin="0.6"', 'narrower than its margins (joint "lift")'),
        ("<option", '<option integrator="implicit"', '<option integrator="implicit">'),
        ("<option", '<option noslip_iterations="2"', "<option noslip_iterations>"),
        ("<option", '<option solmix="series"', "<option solmix>"),
        ('"0.01"', '"1e-9"', '<option timestep="1e-09">'),
        ("<flag", '<flag override="enable"', '<flag override="enable">'),
        ("</worldbody>", MANY_JOINTS + "</worldbody>", "65 degrees of freedom, of at most 64"),
    ],
)
def test_each_blocker_is_named_once_with_its_elements(old, new, expected):
    assert not blockers_of(MODEL)
    (blocker,) = blockers_of(changed(old, new))
    assert expected in blocker


ASSETS = f"""<asset>
  <mesh name="ring" vertex="{numbers(prism(9, 0.1, 0.1))}"/>
  <hfield name="ground" nrow="3" ncol="4" size="1 1 1 1"/>
</asset> <worldbody> <geom name="ground" type="hfield" hfield="ground"/>
  <geom name="ring" type="mesh" mesh="ring"/>"""


@pytest.mark.parametrize(
    ("limit", "most", "expected"),
    [
        ("MAX_HEIGHTS", 12, 'a height field of over 11 points (geom "ground")'),
        ("MAX_HULL_VERTICES", 18, 'a convex hull of over 17 vertices (geom "ring")'),
        ("MAX_FACE_CORNERS", 9, 'a convex hull with a face of over 8 corners (geom "ring")'),
        (
            "MAX_RAY_TRIANGLES",
            32,
            'a rangefinder that sees a mesh of over 31 triangles (geom "ring")',
        ),
    ],
)
def test_a_mesh_or_a_height_field_past_its_limit_is_refused(limit, most, expected, monkeypatch):
    rangefinder = RANGEFINDER.replace(' data="normal"', "")
    xml = changed("<worldbody>", ASSETS, "<actuator>", rangefinder)
    monkeypatch.setattr(collisions, limit, most)
    assert not blockers_of(xml, ["sensordata"])
    monkeypatch.setattr(collisions, limit, most - 1)
    assert blockers_of(xml, ["sensordata"]) == [expected]


def test_the_older_convex_collider_is_refused_only_where_it_would_run():
    older = ("<flag", '<flag nativeccd="disable"')
    assert not blockers_of(changed(*older))
    assert blockers_of(changed(*older, "<worldbody>", ASSETS)) == ['<flag nativeccd="disable">']


def test_an_attribute_or_a_count_that_is_not_listed_is_refused(monkeypatch):
    """As a feature of a later MuJoCo would be."""
    body = allowed.ELEMENTS["body"]
    unaware = body._replace(implemented=body.implemented.replace("gravcomp", ""))
    xml = changed('name="arm"', 'name="arm" gravcomp="1"')
    with monkeypatch.context() as patch:
        patch.setitem(allowed.ELEMENTS, "body", unaware)
        assert blockers_of(xml) == ['gravcomp on <body> (body "arm")']
    monkeypatch.setattr(allowed, "COUNTS", [name for name in allowed.COUNTS if name != "nsite"])
    assert blockers_of(xml) == ["the elements that MjModel.nsite counts"]


def test_sensors_and_fields_block_only_a_task_that_reads_them():
    xml = changed("<actuator>", RANGEFINDER)
    assert not blockers_of(xml, ["qpos", "cvel"])
    assert blockers_of(xml, ["sensordata", "cacc"]) == [
        '<rangefinder> sensors with data other than dist dir origin point (sensor "eye")',
        "the field cacc",
    ]


class Lifter(neuroevo.MujocoTask):
    max_episode_steps = 3

    def reward(self, xp, data, action, velocity):
        return velocity


def test_auto_sends_a_blocked_model_to_mujoco_and_fused_refuses_it(capsys):
    xml = changed("<actuator>", CAPSTAN + "<actuator>")
    neuroevo.train(lambda: Lifter(xml), generations=1)
    err = capsys.readouterr().err
    assert 'tendon "rope"' in err.partition("so this runs on --sim mujoco")[0]
    assert "simulator mujoco" in err
    with pytest.raises(neuroevo.UserError, match=r"capstan friction.*neuroevo check"):
        neuroevo.train(lambda: Lifter(xml), generations=1, sim="fused")


@pytest.mark.parametrize("name", ["control", "passive", "contactfilter"])
def test_no_engine_ignores_a_callback(name):
    task = Lifter(MODEL)
    install = getattr(mujoco, f"set_mjcb_{name}")
    install(lambda *arguments: 0)
    try:
        assert list(map(str, find_blockers(task.model))) == [f"the callback mjcb_{name}"]
        with pytest.raises(neuroevo.UserError, match=f"MJX lacks the callback mjcb_{name}"):
            model_for(task.model, "MJX")
        with pytest.raises(neuroevo.UserError, match=f"mjcb_{name} is a Python function"):
            neuroevo.train(lambda: task, generations=1)
    finally:
        install(None)


@pytest.mark.slow
def test_a_short_solver_is_fused_only_on_request(capsys):
    xml = changed("<option", '<option iterations="9"')
    with neuroevo.Evaluator(lambda: Lifter(xml)) as evaluator:
        assert evaluator.sim == "mujoco"
    assert "pass --sim fused to solve to convergence" in capsys.readouterr().err
    neuroevo.train(lambda: Lifter(xml), generations=1, sim="fused")
    assert 'to convergence, where the model has <option iterations="9">' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("replacements", "is_short"),
    [
        (("<option", '<option iterations="10"'), False),
        (("<option", '<option ls_iterations="1"'), True),
        (("<option", '<option solver="CG" iterations="10"'), True),
        (("<option", '<option solver="PGS"'), False),
        (("<option", '<option tolerance="0.01"'), True),
        (("<option", '<option iterations="1"', "<flag", '<flag contact="disable"'), True),
        (("<option", '<option iterations="1"', "<flag", '<flag constraint="disable"'), False),
    ],
)
def test_which_solvers_are_short(replacements, is_short):
    model = mujoco.MjModel.from_xml_string(changed(*replacements))
    assert (short_solver(model) is not None) == is_short


def test_check_lists_every_blocker(cli):
    replacements = (
        "<actuator>",
        CAPSTAN + "<actuator>",
        "<option",
        '<option integrator="implicit"',
    )
    more = ("<motor", '<motor armature="1"', "<actuator>", RANGEFINDER)
    Path("Robot.XML").write_text(changed(*replacements, *more))
    text = cli("check", "Robot.XML").out
    assert "does not fuse. It has 3 blockers" in text
    assert 'at: tendon "rope"\n    to change: remove them' in text
    assert "Any such change makes another model. --sim mujoco trains this one as it is." in text
    findings = json.loads(cli("check", "Robot.XML", "--json").out)
    assert findings["fused"] is False
    assert len(findings["blockers"]) == 3
    assert findings["unreadable_sensors"][0]["elements"] == ['sensor "eye"']


def test_check_measures_a_model_that_fuses(cli):
    Path("robot.xml").write_text(changed("<option", '<option iterations="1"'))
    findings = json.loads(cli("check", "robot.xml", "--json", "--states", 300).out)
    assert findings["fused"] is True
    assert findings["blockers"] == []
    assert "iterations" in findings["opt_in"]["feature"]
    assert 0 < findings["agreement"]["median_error"] < 1e-4
    text = cli("check", "robot.xml", "--states", 300).out
    assert "robot.xml fuses" in text
    assert "times MuJoCo's" in text
    assert f"they have {findings['agreement']['mean_contacts']:.1f} contacts on average" in text


@pytest.mark.slow
def test_check_fails_a_model_whose_step_breaks_down_or_is_wrong(cli, monkeypatch):
    Path("robot.xml").write_text(MODEL)
    with monkeypatch.context() as patch:
        patch.setattr(solver, "MAX_ITERATIONS", 1)
        text = cli("check", "robot.xml", "--states", 300).out
    assert "does not fuse" in text
    assert "a fused step that fails from" in text

    monkeypatch.setattr(Softness, "spring", lambda self, distance: 0.0)
    findings = json.loads(cli("check", "robot.xml", "--json", "--states", 300).out)
    assert findings["fused"] is False
    assert "an error in qvel above 0.01" in findings["blockers"][0]["feature"]


def test_check_names_a_tiny_timestep_without_stepping(cli):
    Path("robot.xml").write_text(changed('"0.01"', '"1e-9"'))
    text = cli("check", "robot.xml").out
    assert 'timestep="1e-09">\n    to change: set it to 0.0001 or more' in text


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["Pusher-v5", "--states", 0], "Pusher-v5 fuses"),
        (["FrozenLake-v1"], "not on a MuJoCo model"),
        (["Hopper-v5", "--env-args", "render_mode=rgb_array"], "the argument render_mode"),
        (["pendulum-v1"], "pendulum-v1 fuses"),
    ],
)
def test_check_takes_tasks(cli, arguments, expected):
    assert expected in cli("check", *arguments).out


def test_check_does_without_a_drawn_mesh_as_train_does(cli):
    drawn = '<geom type="mesh" mesh="lost" contype="0" conaffinity="0" mass="0"/> <site name="tip"'
    asset = '<asset> <mesh file="lost.stl"/> </asset> <worldbody>'
    Path("robot.xml").write_text(changed("<worldbody>", asset, '<site name="tip"', drawn))
    result = cli("check", "robot.xml", "--states", 0)
    assert "robot.xml fuses" in result.out
    assert "left out 1 of the meshes" in result.err


def test_check_needs_a_file_that_loads_but_no_actuator(cli):
    assert "there is no model file lost.xml" in cli("check", "lost.xml", status=2).err
    Path("broken.xml").write_text(changed("<motor", "<motr"))
    assert "motr" in cli("check", "broken.xml", status=2).err
    Path("idle.xml").write_text(changed('<motor name="winch" joint="lift"/>', ""))
    assert "idle.xml fuses" in cli("check", "idle.xml", "--states", 0).out
