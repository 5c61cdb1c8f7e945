"""Each pair of geom types gives MuJoCo's own contact points. A contact sensor shows them."""

import mujoco
import numpy as np
import pytest

from neuroevo.physics.collision.colliders import COLLIDERS
from neuroevo.physics.collision.shapes import HEIGHT_FIELD, PLANE, SPHERE
from support.one_step import Reader, mujoco_step, stepped
from support.random_models import prism, text

MOST = 12
HEIGHTS = np.random.default_rng(0).uniform(0, 1, (6, 7))
MODEL = f"""<mujoco>
  <size memory="1M"/>
  <option> <flag {{flag}}/> </option>
  <asset> <mesh name="prism" vertex="{text(prism(9, 0.3, 0.15))}"/>
    <hfield name="bumps" nrow="6" ncol="7" size="1 0.9 0.15 1" elevation="{text(HEIGHTS)}"/>
  </asset>
  <worldbody>
    <geom {{first}} quat="{{turn}}" margin="{{margin}}"/>
    <body> <freejoint name="free"/> <geom {{second}}/> </body>
  </worldbody>
  <actuator> <motor joint="free"/> </actuator>
  <sensor> <contact num="{MOST}" reduce="mindist" data="found dist pos normal"/> </sensor>
</mujoco>"""


def model_of(first, second, turn="0.9 0.2 -0.3 0.1", margin=0.03, flag=""):
    def geom(kind, size):
        shapes = {"mesh": 'mesh="prism"', "hfield": 'hfield="bumps"'}
        return f'type="{kind}" ' + shapes.get(kind, f'size="{size}"')

    geoms = {"first": geom(first, "0.2 0.35 0.15"), "second": geom(second, "0.12 0.25 0.3")}
    return mujoco.MjModel.from_xml_string(
        MODEL.format(turn=turn, margin=margin, flag=flag, **geoms)
    )


def just_touching(model, qpos, outward):
    """Moves each pose along its outward direction, until it is at most 1 cm past touching."""
    data = mujoco.MjData(model)
    depths = np.random.default_rng(1).uniform(0.001, 0.01, len(qpos))
    for pose, direction, depth in zip(qpos, outward, depths, strict=True):
        inside, outside = 0.0, 1.5
        for _ in range(12):
            middle = (inside + outside) / 2
            data.qpos = pose + np.append(direction * middle, np.zeros(4))
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            inside, outside = (middle, outside) if data.ncon else (inside, middle)
        pose[:3] += direction * (inside - depth)
    return qpos


def wrong_share(model, qpos, tolerance=1e-3):
    """Of the poses with a contact: those in which some point is not one of the other engine's."""
    qpos = np.float32(qpos)
    qvel = np.zeros((len(qpos), 6))
    ctrl = np.zeros((len(qpos), 1))
    found = stepped(Reader(model, ("sensordata",)), qpos, qvel, ctrl).observations.numpy()
    expected = np.array([mujoco_step(model, pose, 0, 0).sensordata for pose in qpos])
    touching = (expected[:, 0] > 0) | (found[:, 0] > 0)
    assert touching.mean() > 0.2
    distances = abs(found.reshape(-1, MOST, 1, 8) - expected.reshape(-1, 1, MOST, 8)).max(3)
    errors = np.maximum(distances.min(1), distances.min(2)).max(1)
    return (errors[touching] > tolerance).mean()


def type_name(kind):
    return mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower()


def each_pair(is_wanted):
    pairs = [types for types, collider in COLLIDERS.items() if is_wanted(types, collider)]
    return pytest.mark.parametrize(
        "types", pairs, ids=lambda types: "-".join(map(type_name, types))
    )


@pytest.mark.slow
@each_pair(lambda types, collider: not collider.searches)
def test_contact_points_at_random_poses(types, request):
    count = 2000 if request.config.getoption("--exhaustive") else 600
    generator = np.random.default_rng(0)
    reach = 0.3 if types[0] == PLANE else 0.45
    qpos = np.hstack(
        [generator.uniform(-reach, reach, (count, 3)), generator.normal(size=(count, 4))]
    )
    assert wrong_share(model_of(*map(type_name, types)), qpos) < 0.005  # near ties fall either way


def turned(count, generator):
    """Half are at random, and half within a few degrees of lying on a side or an end."""
    quaternions = generator.normal(size=(count, 4))
    level = np.array([[1, 0, 0, 0], [1, 1, 0, 0]])[generator.integers(2, size=count)]
    quaternions[::2] = (level + 0.015 * quaternions)[::2]
    return quaternions


@pytest.mark.slow
@each_pair(lambda types, collider: collider.searches and types[0] != HEIGHT_FIELD)
def test_contact_points_that_mujoco_searches_for(types):
    generator = np.random.default_rng(0)
    model = model_of(*map(type_name, types), turn="1 0 0 0", margin=0.004 * (types[1] % 2))
    outward = generator.normal(size=(400, 3)) * np.tile([[0.2, 0.2, 1], [1, 1, 1]], (200, 1))
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    qpos = just_touching(model, np.hstack([np.zeros((400, 3)), turned(400, generator)]), outward)
    # On a curved surface, MuJoCo's own search stops at about this tolerance.
    assert wrong_share(model, qpos, tolerance=1e-2) < 0.05


@pytest.mark.slow
@each_pair(lambda types, collider: types[0] == HEIGHT_FIELD)
def test_contact_points_on_a_height_field_and_over_its_rim(types):
    generator = np.random.default_rng(0)
    model = model_of(*map(type_name, types), margin=0.004 * (types[1] % 2))
    axes = np.empty(9)
    mujoco.mju_quat2Mat(axes, model.geom_quat[0])
    x, y, up = axes.reshape(3, 3).T
    positions = generator.uniform(-1, 1, (400, 2)) ** 3 @ [x, 0.9 * y]
    qpos = np.hstack([positions, generator.normal(size=(400, 4))])
    qpos = just_touching(model, qpos, np.tile(up, (400, 1)))
    assert wrong_share(model, qpos, tolerance=1e-2) < (0.01 if types[1] == SPHERE else 0.08)


@pytest.mark.slow
def test_a_sphere_that_is_buried_in_a_height_field():
    positions = np.random.default_rng(0).uniform((-0.8, -0.7, -0.05), (0.8, 0.7, 0.15), (400, 3))
    qpos = np.hstack([positions, np.tile([1.0, 0, 0, 0], (400, 1))])
    assert wrong_share(model_of("hfield", "sphere", "1 0 0 0", margin=0), qpos) < 0.05


@pytest.mark.slow
def test_faces_get_one_contact_without_multiccd():
    model = model_of("box", "mesh", "1 0 0 0", flag='multiccd="disable"')
    qpos = np.hstack([np.zeros((100, 3)), turned(100, np.random.default_rng(0))])
    assert wrong_share(model, just_touching(model, qpos, np.tile([0, 0, 1.0], (100, 1)))) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "low", "high"),
    [
        ("capsule", "capsule", (0.28, -0.1, -0.55), (0.32, 0.1, 0.55)),
        ("box", "box", (-0.3, -0.55, 0.43), (0.3, 0.55, 0.47)),
        ("box", "capsule", (0.3, -0.3, -0.35), (0.34, 0.3, 0.35)),
        ("plane", "cylinder", (-1, -1, 0.23), (1, 1, 0.27)),
    ],
)
def test_contact_points_of_geoms_that_are_exactly_aligned(first, second, low, high):
    positions = np.random.default_rng(0).uniform(low, high, (300, 3))
    qpos = np.hstack([positions, np.tile([1.0, 0, 0, 0], (300, 1))])
    assert wrong_share(model_of(first, second, "1 0 0 0"), qpos) == 0
