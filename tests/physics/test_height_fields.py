"""Ground that is data: one kernel for any heights, rays, and ground that differs by episode."""

import mujoco
import numpy as np
import pytest
import torch

import neuroevo
from neuroevo.evaluation.fused.mujoco_task import mujoco_dynamics
from support.mujoco_envs import needs
from support.one_step import Reader, stepped
from support.random_models import prism, text

pytestmark = pytest.mark.slow


def scene(seed, rows=9, parts="", sensors=""):
    heights = np.random.default_rng(seed).uniform(0, 1, (rows, 12))
    return f"""<mujoco>
      <asset> <mesh name="prism" vertex="{text(prism(7, 0.3, 0.1))}"/>
        <mesh name="ring" builtin="supertorus" params="8 0.3 1 1" scale="0.3 0.3 0.3"/>
        <hfield name="bumps" nrow="{rows}" ncol="12" size="1 {rows / 9} 0.2 0.1"
            elevation="{text(heights)}"/> </asset>
      <worldbody> <geom name="ground" type="hfield" hfield="bumps"/> {parts}
        <body pos="0 0 0.3"> <freejoint name="ball"/> <geom name="ball" size="0.05"/>
          <site name="eye"/> </body> </worldbody>
      <actuator> <motor joint="ball" ctrlrange="-1 1"/> </actuator> <sensor> {sensors} </sensor>
    </mujoco>"""


def test_one_kernel_serves_any_ground():
    one, other = (
        mujoco_dynamics(Reader(mujoco.MjModel.from_xml_string(xml)))
        for xml in (scene(0), scene(1, rows=40))
    )
    assert one.source == other.source
    assert one.checksum != other.checksum


def test_a_rangefinder_sees_every_type_of_geom_from_outside_and_inside():
    shapes = [
        f'type="{kind}" size="0.2 0.3 0.15"'
        for kind in ("sphere", "capsule", "ellipsoid", "cylinder", "box", "plane")
    ]
    shapes += ['type="mesh" mesh="prism"', 'type="mesh" mesh="ring"', 'size="0.4" rgba="1 1 1 0"']
    generator = np.random.default_rng(0)
    parts = "".join(
        f"""<geom {shape} contype="0" conaffinity="0" quat="{text(generator.normal(size=4))}"
            pos="{0.7 * (index % 3 - 1)} {0.7 * (index // 3 - 1)} 0.6"/>"""
        for index, shape in enumerate(shapes)
    )
    model = mujoco.MjModel.from_xml_string(
        scene(0, parts=parts, sensors='<rangefinder site="eye"/>')
    )
    positions = generator.uniform((-1.3, -1.3, -0.3), (1.3, 1.3, 1), (6000, 3))
    qpos = np.float32(np.hstack([positions, generator.normal(size=(6000, 4))]))
    step = stepped(Reader(model, ("sensordata",)), qpos, np.zeros((6000, 6)), np.zeros((6000, 1)))

    data = mujoco.MjData(model)
    expected = []
    seen = set()
    for pose in qpos:
        data.qpos = pose
        mujoco.mj_forward(model, data)
        expected.append(data.sensordata[0])
        geom = np.zeros(1, np.int32)
        mujoco.mj_ray(
            model, data, data.site_xpos[0], data.site_xmat[0, 2::3].copy(), None, 1, 1, geom
        )
        seen.add(int(geom[0]))
    assert seen == set(range(-1, 9))
    assert (abs(step.observations[:, 0].numpy() - expected) > 1e-4).mean() < 1e-3


class Roller(neuroevo.MujocoTask):
    """A ball drops on ground that lies elsewhere in each episode, or on a step of some height."""

    frame_skip = 10
    max_episode_steps = 20

    def __init__(self):
        super().__init__(scene(0, parts='<geom name="step" type="box" size="0.1 0.1 0.01"/>'))

    def vary_model(self, model, random):
        model.geom("ground").pos[:2] = random.uniform(-0.7, 0.7, 2)
        model.geom("step").size[:] = random.uniform(0.02, 0.2, 3)

    def reward(self, xp, data, action, velocity):
        return data.qpos[:, 2]


def returns(sim):
    with neuroevo.Evaluator(Roller, policy="linear", sim=sim) as evaluator:
        return evaluator(np.zeros((1, evaluator.parameters)), seeds=range(12)).returns[0]


@pytest.mark.parametrize(
    "sim", ["fused", pytest.param("warp", marks=[*needs("warp"), pytest.mark.exhaustive])]
)
def test_each_episode_may_move_and_resize_the_ground(sim):
    expected = returns("mujoco")
    assert expected.std() > 0.3
    assert torch.allclose(returns(sim), expected, atol=1e-3 if sim == "fused" else 0.15)


@pytest.mark.parametrize(
    ("geom", "field", "cause"),
    [
        ("ball", "pos", "can move"),
        ("ground", "size", "takes its size from a mesh or a height field"),
    ],
)
def test_other_geoms_cannot_differ_by_episode(geom, field, cause):
    class Wrong(Roller):
        def vary_model(self, model, random):
            getattr(model.geom(geom), field)[0] += random.random()

    with pytest.raises(neuroevo.UserError, match=f'geom_{field} of geom "{geom}", which {cause}'):
        neuroevo.train(Wrong, generations=1)
