"""Fused MuJoCo against MuJoCo itself."""

import json
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

import neuroevo
from neuroevo.evaluation.check.agreement import converged
from neuroevo.evaluation.fused import tracing
from neuroevo.evaluation.fused.backend import FusedSimulator, fused_dynamics
from neuroevo.kernels import cpu, nvrtc
from neuroevo.kernels.source import Kernel
from neuroevo.physics import solver
from neuroevo.tasks.catalog import open_task
from support.helpers import ROOT, Contestants, assert_same_rollouts, few_in_ci
from support.mujoco_envs import SLIDER, TASKS, engine, visited
from support.workloads import fused_step

LARGE = ("Ant-v5", "Humanoid-v5", "HumanoidStandup-v5")


def step_from(task, states, actions):
    task.definition.start = states.__getitem__
    starts = torch.tensor(
        fused_dynamics(task).initial_states(range(len(states))), dtype=torch.float32
    )
    model = task.definition.model
    starts[:, model.nq + model.nv] = 0  # the key of random draws, which would differ by row
    return fused_step(task, starts, torch.tensor(actions, dtype=torch.float32))


def mujoco_qvel(task, states, actions):
    model = converged(task.definition.model)
    data = mujoco.MjData(model)
    rows = []
    for (qpos, qvel), action in zip(states, actions, strict=True):
        mujoco.mj_resetData(model, data)
        data.qpos = qpos
        data.qvel = qvel
        data.ctrl = action
        mujoco.mj_step(model, data, task.definition.frame_skip)
        rows.append(data.qvel.copy())
    return np.array(rows)


def assert_close(results, expected, label):
    errors = abs(np.asarray(results) - expected).reshape(len(expected), -1).max(1)
    median = np.median(errors)
    tail = np.quantile(errors, 0.995)
    print(label, f"median {median:.1e}, 99.5% {tail:.1e}, most {errors.max():.1e}")
    assert median < 1e-4
    assert tail < 1e-2


def assert_steps_agree(task, count, policy=None):
    task.definition.model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON  # PGS stops a little short
    states, actions, (observations, rewards, endings) = visited(task, count, policy)
    after, *results = step_from(task, states, actions)
    model = task.definition.model
    assert_close(
        after[:, model.nq : model.nq + model.nv],
        mujoco_qvel(task, states, actions),
        f"{task.info.env} qvel",
    )
    # A humanoid observes contact forces of hundreds of newtons, whose errors are in proportion.
    scale = 1 + abs(observations).max(1, keepdims=True) if "Humanoid" in task.info.env else 1
    assert_close(results[0].numpy() / scale, observations / scale, "observations")
    assert_close(results[1], rewards, "rewards")
    assert (results[2].numpy() != endings).mean() <= 0.001


@pytest.mark.parametrize("env", few_in_ci(TASKS, set(TASKS) - {"HumanoidStandup-v5"}))
@pytest.mark.slow
def test_one_step_from_states_that_random_actions_reach(env, request):
    assert_steps_agree(
        open_task(env, {}, None), 10_000 if request.config.getoption("--exhaustive") else 600
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "env",
    few_in_ci(TASKS, ["Hopper-v5", "Reacher-v5"]),
)
def test_a_trained_policy_meets_the_same_physics_and_scores_the_same(env, request, cli):
    exhaustive = request.config.getoption("--exhaustive")
    steps = 1e7 if exhaustive else 1e6
    if env in LARGE:
        steps //= 3
    run = neuroevo.train(env, max_env_steps=steps, quiet=True)
    assert_steps_agree(open_task(env, {}, None), 10_000 if exhaustive else 600, run.best)
    episodes = 100 if exhaustive else 8

    def returns(sim):
        replay = cli("replay", run.path, "--json", "--episodes", episodes, "--sim", sim)
        return np.array(json.loads(replay.out)["returns"])

    fused = returns("fused")
    stock = returns("gymnasium")
    error = np.sqrt((fused.var(ddof=1) + stock.var(ddof=1)) / episodes)
    print(
        env, f"fused {fused.mean():.2f}, Gymnasium {stock.mean():.2f}, standard error {error:.2f}"
    )
    assert abs(fused.mean() - stock.mean()) <= max(
        0.02 * abs(stock.mean()), (2 if exhaustive else 3) * error
    )


def changed_robot(env, seed):
    """Other masses, lengths, gears, friction and gravity, and one more link."""
    generator = np.random.default_rng(seed)
    spec = mujoco.MjSpec.from_file(open_task(env, {}, None).env.unwrapped.fullpath)
    spec.option.gravity[2] *= generator.uniform(0.5, 1.5)
    for geom in spec.geoms[1:]:
        geom.density *= generator.uniform(0.5, 2)
        geom.friction[0] = generator.uniform(0.3, 2)
        geom.size[:2] *= generator.uniform(0.85, 1.15, 2)
    for body in spec.bodies[2:]:
        body.pos *= generator.uniform(0.9, 1.1)
    for motor in spec.actuators:
        motor.gear[0] *= generator.uniform(0.5, 1.5)
    spec.compiler.settotalmass = -1  # deprecated, and it would undo the change of masses
    tail = spec.bodies[1].add_body(pos=[-0.1, 0, 0])
    tail.add_joint(
        name="tail",
        axis=[0, 0, 1] if env == "Swimmer-v5" else [0, 1, 0],
        range=[-1, 1],
        damping=0.5,
    )
    tail.add_geom(
        type=mujoco.mjtGeom.mjGEOM_CAPSULE, size=[0.04, 0, 0], fromto=[0, 0, 0, -0.4, 0, 0.1]
    )
    Path("robot.xml").write_text(spec.to_xml())
    return open_task(env, {"xml_file": "./robot.xml"}, None)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize(
    "env",
    [
        "Hopper-v5",
        "HalfCheetah-v5",
        "Swimmer-v5",
        "Walker2d-v5",
        pytest.param("Ant-v5", marks=pytest.mark.exhaustive),
    ],
)
def test_changed_robots(env, seed):
    assert_steps_agree(changed_robot(env, seed), 1000)


TANGLE = """
<mujoco>
  <option timestep="0.004" integrator="%s" density="30" viscosity="0.2" wind="1 0 0.5"/>
  <default>
    <geom type="capsule" size="0.06" friction="0.6" solimp="0.7 0.9 0.02 0.3 2"/>
    <joint damping="0.3"/>
  </default>
  <worldbody>
    <geom type="plane" size="5 5 1" euler="10 -5 0"/>
    <geom fromto="-1 0.2 0.1 1 0.3 0.2" condim="1" priority="0"/>
    <body pos="0 0 0.35"> <freejoint/> <geom type="sphere" size="0.12" pos="0.02 0 0"/>
      <body pos="0.1 0.1 0" euler="20 30 40">
        <joint name="a" axis="1 2 0" pos="0 0.05 0" stiffness="3" springref="20"/>
        <joint axis="0 0 1" range="-40 40"/>
        <geom fromto="0 0 0 0.3 0 0"/> </body>
      <body pos="0.1 -0.1 0"> <joint name="b" type="slide" axis="0 1 1" range="-0.1 0.2"
          margin="0.02" solimplimit="0.5 0.9 0.1 0.5 1"/>
        <geom fromto="0 0 0 0.3 0.1 0"/> </body>
    </body>
    <body pos="0.25 0.1 0.6"> <freejoint/> <geom type="sphere" size="0.1"/> </body>
  </worldbody>
  <actuator> <motor joint="a" gear="5"/> <general joint="b" gainprm="30"/> </actuator>
</mujoco>
"""


class Tangle(neuroevo.MujocoTask):
    frame_skip = 2
    reset_noise = 0.2
    fields = ("qpos", "qvel", "xipos", "cfrc_ext", "qfrc_constraint")

    def observe(self, xp, data):
        forces = xp.concatenate(
            [data.cfrc_ext[:, 1:].reshape(len(data.qpos), -1), data.qfrc_constraint], axis=1
        )
        return xp.concatenate([data.xipos[:, 2], 1e-3 * forces], axis=1)

    def reward(self, xp, data, action, velocity):
        return velocity + (data.qpos[:, 2] > 0.3) * 2.0 - action[:, 0] ** 2


@pytest.mark.slow
@pytest.mark.parametrize("integrator", ["Euler", pytest.param("RK4", marks=pytest.mark.exhaustive)])
def test_a_model_with_every_feature(integrator):
    task = open_task("tangle", {}, None, lambda: Tangle(TANGLE % integrator))
    model = task.definition.model
    generator = np.random.default_rng(0)
    states = []
    pairs = set()
    for seed in range(100):
        data = mujoco.MjData(model)
        data.qpos, data.qvel = task.definition.start(seed)
        for _ in range(10):
            data.ctrl = generator.uniform(-1, 1, 2)
            mujoco.mj_step(model, data, 12)
            states.append(tuple(np.float64(np.float32(part)) for part in (data.qpos, data.qvel)))
            pairs |= {tuple(sorted(pair)) for pair in data.contact.geom.tolist()}
    assert pairs >= {(0, 2), (0, 3), (1, 2), (1, 3), (3, 4), (3, 5)}
    actions = np.float32(generator.uniform(-1, 1, (len(states), 2)))
    after, observations, rewards, _ = step_from(task, states, actions)
    assert_close(
        after[:, model.nq : model.nq + model.nv], mujoco_qvel(task, states, actions), "qvel"
    )

    worlds = engine("mujoco", task, len(states))
    worlds.reset(torch.arange(len(states)))
    expected = worlds.step(torch.from_numpy(actions), torch.ones(len(states), dtype=torch.bool))
    assert_close(observations, expected.observations.numpy(), "observations")
    assert_close(rewards, expected.rewards.numpy(), "rewards")


def test_a_world_never_depends_on_its_neighbors():
    task = open_task("HalfCheetah-v5", {}, None)
    states, actions, _ = visited(task, 203)
    expected = step_from(task, states, actions)
    order = np.random.default_rng(0).permutation(203)
    shuffled = [states[i] for i in order]
    for place in range(0, 203, 7):
        shuffled[place] = (shuffled[place][0], np.full(9, np.nan if place % 2 else 1e30))
    sound = np.arange(203) % 7 > 0
    results = step_from(task, shuffled, actions[order])
    assert results[2][~sound].isnan().all()
    for result, wanted in zip(results, expected, strict=True):
        assert torch.equal(result[sound], wanted[order][sound])


@pytest.mark.slow
def test_rollouts_are_the_same_on_any_threads():
    contestants = Contestants(open_task("Hopper-v5", {}, 100), "tree", 37)
    with cpu.using_threads(1):
        expected = contestants.roll_out("fused", [3])
    assert_same_rollouts(contestants.roll_out("fused", [3]), expected)
    assert len(expected.lengths.unique()) > 10


def test_far_from_the_origin_a_step_loses_no_precision():
    task = open_task("Hopper-v5", {}, None)
    states, actions, _ = visited(task, 50)
    far = [(np.array([5000.0, *qpos[1:]]), qvel) for qpos, qvel in states]
    assert torch.equal(step_from(task, far, actions)[2], step_from(task, states, actions)[2])


@pytest.mark.slow
def test_the_solvers_line_search_agrees_and_running_out_of_turns_fails(monkeypatch):
    monkeypatch.setattr(solver, "FULL_STEP_ITERATIONS", 1)
    assert_steps_agree(open_task("Hopper-v5", {}, None), 600)
    monkeypatch.setattr(solver, "MAX_ITERATIONS", 1)
    task = open_task("Hopper-v5", {}, None)
    states, actions, (_, expected, _) = visited(task, 300)
    rewards = step_from(task, states, actions)[2].numpy()
    assert 0 < np.isnan(rewards).sum() < 300 and np.nanmax(abs(rewards - expected)) < 1e-3


def test_a_reward_that_cannot_be_traced_goes_to_mujoco(capsys):
    class Fancy(neuroevo.MujocoTask):
        def reward(self, xp, data, action, velocity):
            return xp.i0(velocity)

    neuroevo.train(lambda: Fancy(SLIDER % 1), generations=1, max_episode_steps=2)
    err = capsys.readouterr().err
    assert "calls np.i0, which cannot be traced" in err.partition("so this runs on --sim mujoco")[0]
    assert "simulator mujoco" in err


@pytest.mark.slow
def test_mujoco_judges_a_fused_run(cli, monkeypatch):
    command = (
        "train",
        f"{ROOT}/envs/crawler.py:make_crawler",
        "--policy",
        "linear",
        "--generations",
        15,
    )
    err = cli(*command).err
    assert "simulator fused" in err and "in MuJoCo itself" in err and "disagree" not in err
    monkeypatch.setattr(
        tracing,
        "_TASK",
        tracing._TASK.replace("return outcome", "outcome.reward += 1.f; return outcome"),
    )
    assert "warning: the simulators disagree" in cli(*command).err


@pytest.mark.exhaustive
@pytest.mark.parametrize("env", TASKS)
def test_every_task_compiles_for_a_gpu(env):
    task = open_task(env, {}, None)
    specialization = FusedSimulator(
        Contestants(task, "linear", 1).request, fused_dynamics(task)
    ).specialization
    build = nvrtc.build(Kernel("rollout", specialization), "sm_90")
    print(env, build.log)
    assert build.cubin.startswith(b"\x7fELF")
