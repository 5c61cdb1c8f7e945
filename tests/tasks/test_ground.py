"""A walker on the model's own ground and on generated terrain, and what it reports of its feet."""

import mujoco
import numpy as np
import pytest

import neuroevo
from neuroevo.evaluation.one_world import single_env
from neuroevo.evaluation.variation import Variation
from neuroevo.physics.collision.pairs import colliding_pairs
from neuroevo.physics.model import Model
from neuroevo.tasks import curriculum
from neuroevo.tasks.mujoco.arrays import NUMPY
from support.helpers import outcome
from support.one_step import task_of
from tasks.test_robots import FEET, QUADRUPED, figures

FLOOR = '<geom name="floor" type="plane" size="0 0 0.05"/>'
FIELD = '<asset> <hfield name="h" nrow="2" ncol="2" size="9 9 1 1" elevation="0 0 1 1"/> </asset>'
GROUNDS = {  # with its height at the start
    "platform": (FLOOR + '<geom name="on" type="box" size="3 3 0.2"/>', 0.2),
    "wall first": ('<geom type="plane" size="0 0 1" pos="-8 0 0" zaxis="1 0 0"/>' + FLOOR, 0),
    "roof": (FLOOR + '<geom type="box" size="3 3 0.1" pos="0 0 1"/>', 0),
    "tilted": (FLOOR.replace("/>", ' euler="0 0.1 0"/>'), 0),
    "sunken field": ('<geom name="on" type="hfield" hfield="h" pos="0 0 -2"/>', -1.5),
}


def on(ground):
    return QUADRUPED.replace(FLOOR, ground).replace("<worldbody>", FIELD + "<worldbody>")


def deepest(model, qpos):
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    return data.contact.dist.min(initial=0)


@pytest.mark.parametrize("name", GROUNDS)
def test_it_starts_on_the_models_own_ground_and_trains_on_it(name):
    ground, height = GROUNDS[name]
    task = neuroevo.Walk(on(ground))
    assert task.height == pytest.approx(0.287, abs=0.002)
    assert task.standing[2] == pytest.approx(height + 0.287, abs=0.005)
    assert deepest(task.model, task.standing) > -1e-3
    pairs = {frozenset(pair.geoms) for pair in colliding_pairs(Model(task.fused_model))}
    assert {frozenset([task.legs.soles[0], geom]) for geom in task.ground.geoms} <= pairs


@pytest.mark.slow
def test_walking_downhill_is_no_fall():
    found = figures("robot/walk", model=on(GROUNDS["tilted"][0]), command=[0.7, 0, 0], episodes=2)
    assert not found["fell"].any()
    assert (found["reward/height"] > -0.05).all()  # after it has gone down by more than its height


def test_terrain_is_refused_on_ground_of_the_models_own():
    with pytest.raises(neuroevo.UserError, match="has ground or objects of its own"):
        neuroevo.Walk(on(GROUNDS["platform"][0]), terrain="rough")


def heights_of(task, seeds):
    """The heights in the tile where each of these episodes starts."""
    places = np.array([task.start(seed)[0][:2] for seed in seeds]) / task.terrain.tile + 0.5
    along = np.linspace(-0.48, 0.48, 70)
    return np.array(
        [
            [
                task.ground.height_at(*(corner + np.array([x, 0.01])) * task.terrain.tile, 9)
                for x in along
            ]
            for corner in np.floor(places)
        ]
    )


@pytest.mark.parametrize(
    ("kind", "rise", "steepest"),
    [("stairs", 0.3, 0.06), ("slopes", 0.385, 0.0265), ("steps", 0.06, 0.06)],
)
def test_terrain_has_the_stated_sizes_up_and_down(kind, rise, steepest):
    task = neuroevo.Walk(terrain=kind, speeds=[0.5, 0, 0])
    heights = heights_of(task, range(12))
    assert np.ptp(heights, axis=1).max() == pytest.approx(rise, rel=0.05)
    assert abs(heights[:, 2:] - heights[:, :-2]).max() == pytest.approx(steepest, rel=0.1)
    assert heights.min() < -0.4 * rise < 0.4 * rise < heights.max()


def test_episodes_start_clear_of_rough_ground_that_grows_with_the_difficulty():
    task = neuroevo.Walk(terrain="rough", speeds=[0.5, 0, 0])
    assert min(deepest(task.model, task.start(seed)[0]) for seed in range(40)) > -0.02
    easy, hard = (
        np.median(
            [
                abs(task.start(seed + curriculum.seed_offset(level))[0][2] - 0.29)
                for seed in range(60)
            ]
        )
        for level in (0.0, 1.0)
    )
    assert easy < hard / 3


def test_no_toe_starts_inside_a_stair():
    task = neuroevo.Walk("humanoid", terrain="stairs")
    assert min(deepest(task.model, task.start(seed)[0]) for seed in range(40)) > -0.02


@pytest.mark.parametrize(("lasted", "expected"), [(0.9, 0.6), (0.7, 0.5), (0.2, 0.4)])
def test_the_difficulty_follows_the_policy(lasted, expected):
    assert curriculum.next_difficulty(0.5, lasted, 300_000) == pytest.approx(expected)


class Climb(neuroevo.MujocoTask):
    """It pays its episode's difficulty."""

    has_curriculum = True
    max_episode_steps = 4

    def __init__(self):
        super().__init__("""<mujoco> <option gravity="0 0 0"/> <worldbody> <body>
          <joint name="x" type="slide"/> <geom size="1"/> </body> </worldbody>
          <actuator> <motor joint="x" ctrlrange="-1 1"/> </actuator> </mujoco>""")

    def start(self, seed):
        difficulty = curriculum.difficulty_of(seed)
        return np.array([7.0 if difficulty is None else difficulty]), np.zeros(1)

    def reward(self, xp, data, action, velocity):
        return data.qpos[:, 0] / 4


@pytest.mark.slow
@pytest.mark.parametrize("sim", ["fused", "mujoco"])
@pytest.mark.parametrize(
    "search",
    [
        {"algo": "openes", "population": 8, "episodes": 1},
        {"algo": "ppo", "num_envs": 2, "rollout_steps": 20},
    ],
    ids=["evolution", "ppo"],
)
def test_a_curriculum_rises_in_training_alone_and_resumes_exactly(search, sim, monkeypatch):
    monkeypatch.setattr(curriculum, "STEPS_TO_THE_TOP", 128)
    settings = search | {"sim": sim, "eval_every": 1, "eval_episodes": 2, "quiet": True}
    whole = neuroevo.train(Climb, generations=7, **settings)
    first, *_, last = whole.history
    assert (first["difficulty"], last["difficulty"]) == (0, 1)
    assert (first["return_mean"], last["return_mean"]) == pytest.approx((0, 1), abs=1e-3)
    assert last["eval_return"] == pytest.approx(7, abs=1e-3)
    half = neuroevo.train(Climb, generations=2, **settings)
    assert outcome(neuroevo.resume(half.path, env=Climb, generations=7, quiet=True)) == outcome(
        whole
    )


def test_slip_and_other_contacts_are_those_of_mujocos_own_contacts():
    thick_shins = QUADRUPED.replace(
        'size="0.01" fromto="0 0 0 0 0 -0.2"', 'size="0.03" fromto="0 0 0 0 0 -0.191"'
    )
    walk = neuroevo.Walk(thick_shins, feet=FEET)
    model = walk.model
    data = mujoco.MjData(model)
    data.qpos = walk.standing
    touches, slips = [], []
    for step in range(400):
        data.ctrl = walk.gait.targets(np, np.array([[step / 56 % 1]]), np.array([[1.0, 0, 0.5]]))
        mujoco.mj_step(model, data)
        mujoco.mj_forward(model, data)
        mujoco.mj_rnePostConstraint(model, data)
        arrays = walk.as_batch(data, walk.fields)
        contacts = walk.footing.contacts(NUMPY, arrays)
        is_other = False
        for index, contact in enumerate(data.contact):
            force = np.zeros(6)
            mujoco.mj_contactForce(model, data, index, force)
            if contact.geom[1] not in walk.legs.soles:
                is_other |= force[0] > 0.2
            elif force[0] > 5:
                jacobian = np.zeros((3, model.nv))
                mujoco.mj_jac(
                    model, data, jacobian, None, contact.pos, model.geom_bodyid[contact.geom[1]]
                )
                found = contacts.slip[0, walk.legs.soles.index(contact.geom[1])]
                slips.append((found, np.linalg.norm(jacobian[:2] @ data.qvel)))
        touches.append((walk.footing.touches_otherwise(NUMPY, arrays)[0], is_other))
    found, expected = np.transpose(touches)
    assert 0.05 < expected.mean() < 0.95
    assert (found != expected).mean() < 0.01
    found, expected = np.transpose(slips)
    assert expected.mean() > 0.03
    assert abs(found - expected).mean() < 0.1 * expected.mean()


def test_separating_the_shins_changes_no_motion():
    motions = []
    for layout in ("derived", "as-written"):
        model = neuroevo.Walk(layout=layout).model
        data = mujoco.MjData(model)
        data.qpos[2:7] = 0.3, 0.9, 0.4, 0.1, 0
        mujoco.mj_step(model, data, 150)
        motions.append(data.qpos.copy())
    np.testing.assert_allclose(*motions, atol=1e-6)


def test_the_latency_the_damping_and_the_payload_vary_by_episode():
    walk = neuroevo.Walk(noise=0, mass_spread=0)
    drawn = Variation(walk).arrays(range(200))
    assert (drawn["dof_damping"][:, 6].min(), drawn["dof_damping"].max()) == pytest.approx(
        (0.07, 0.13), abs=0.002
    )
    loads = drawn["body_mass"].sum(1) / walk.base.mass - 1
    assert (loads.min(), loads.max()) == pytest.approx((0, 0.1), abs=0.003)

    env = single_env(task_of(walk))
    latencies = set()
    for seed in range(12):
        env.reset(seed=seed)
        controls = [env.step(np.full(12, 0.3)) and env.worlds.controls[0, 0] for _ in range(3)]
        latencies.add(np.argmax(abs(np.array(controls) - walk.gait.rest[0]) > 0.01))
    assert latencies == {0, 1, 2}


@pytest.mark.slow
def test_the_shipped_walker_stands_still_and_steps_only_when_pushed():
    policy = neuroevo.load("robot-walk")
    env = single_env(task_of(neuroevo.Walk(command=[0, 0, 0], push=0)))
    stepping = policy.task.observation_names.index("cycles_left")
    observation, _ = env.reset(seed=0)
    steps = []
    for step in range(400):
        if step == 250:
            assert np.linalg.norm(env.worlds.qpos[0, :2]) < 0.03
            env.worlds.qvel[0, 1] += 0.7
        observation, _, fell, *_ = env.step(policy(observation))
        steps.append(observation[stepping] > 0)
        assert not fell
    assert not any(steps[100:250]) and any(steps[250:260]) and not any(steps[-25:])


@pytest.mark.slow
def test_a_replay_says_which_metric_is_out_of_bounds(cli):
    replay = ("replay", "robot-walk", "--episodes", 2, "--env-args", "command=[1.0, 0, 0]")
    assert "above its bound" not in cli(*replay).err
    assert "warning: slip is" in cli(*replay, "friction=[0.1, 0.1]").err
