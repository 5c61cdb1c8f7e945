"""Each pair of geom types gives MuJoCo's own contact points. A contact sensor shows them."""

import mujoco
import numpy as np
import pytest

from neuroevo.physics.collision.colliders import COLLIDERS, PLANE
from support.one_step import Reader, mujoco_step, stepped
from support.random_models import prism, text

MOST = 8
MODEL = f"""<mujoco>
  <size memory="100K"/>
  <asset> <mesh name="prism" vertex="{text(prism(9, 0.3, 0.15))}"/> </asset>
  <worldbody>
    <geom type="%s" size="0.2 0.35 0.15" quat="%s" margin="0.03"/>
    <body> <freejoint name="free"/> <geom type="%s" %s/> </body>
  </worldbody>
  <actuator> <motor joint="free"/> </actuator>
  <sensor> <contact num="{MOST}" reduce="mindist" data="found dist pos normal"/> </sensor>
</mujoco>"""


def model_of(first, second, turn="0.9 0.2 -0.3 0.1"):
    shape = 'mesh="prism"' if second == "mesh" else 'size="0.12 0.25 0.3"'
    return mujoco.MjModel.from_xml_string(MODEL % (first, turn, second, shape))


def wrong_share(model, qpos):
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
    return (errors[touching] > 1e-3).mean()


def type_name(kind):
    return mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower()


@pytest.mark.slow
@pytest.mark.parametrize("types", COLLIDERS, ids=lambda types: "-".join(map(type_name, types)))
def test_contact_points_at_random_poses(types, request):
    count = 2000 if request.config.getoption("--exhaustive") else 600
    generator = np.random.default_rng(0)
    reach = 0.3 if types[0] == PLANE else 0.45
    qpos = np.hstack(
        [generator.uniform(-reach, reach, (count, 3)), generator.normal(size=(count, 4))]
    )
    assert wrong_share(model_of(*map(type_name, types)), qpos) < 0.005  # near ties fall either way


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
