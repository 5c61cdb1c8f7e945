"""The MuJoCo v5 tasks on each engine, against stock Gymnasium."""

from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.measures import SURVIVAL_BONUS
from support.helpers import Contestants, few_in_ci
from support.mujoco_envs import TASKS, engine, needs, visited

VARIANTS = [(env, {}) for env in TASKS] + [
    (
        "Hopper-v5",
        {"healthy_reward": 0.3, "terminate_when_unhealthy": False, "healthy_state_range": [-3, 3]},
    ),
    (
        "Walker2d-v5",
        {
            "exclude_current_positions_from_observation": False,
            "frame_skip": 2,
            "reset_noise_scale": 0.1,
        },
    ),
    ("Swimmer-v5", {"forward_reward_weight": 3.0, "ctrl_cost_weight": 0.2}),
    (
        "Ant-v5",
        {
            "include_cfrc_ext_in_observation": False,
            "main_body": "aux_2",
            "contact_force_range": [-5, 9],
        },
    ),
    ("Humanoid-v5", {"include_cinert_in_observation": False, "contact_cost_range": [0.01, 0.02]}),
    ("HumanoidStandup-v5", {"uph_cost_weight": 2.0, "impact_cost_weight": 1e-5}),
    ("InvertedDoublePendulum-v5", {"healthy_reward": 2.0}),
    ("Pusher-v5", {"reward_near_weight": 2.0, "reward_dist_weight": 0.1}),
]


@pytest.mark.parametrize(("env", "arguments"), VARIANTS)
@pytest.mark.slow
def test_mujoco_matches_gymnasium_for_200_steps(env, arguments):
    task = open_task(env, arguments, None)
    stock = open_task(env, arguments, None).env.unwrapped
    worlds = engine("mujoco", task, 3)
    live = torch.tensor([True, True, False])
    stock.action_space.seed(0)
    for seed in (5, 6):  # the second episode shows that a reset leaves nothing behind
        observations = worlds.reset(torch.tensor([1, seed, 9])).clone()
        np.testing.assert_allclose(
            observations[1], stock.reset(seed=seed)[0], rtol=1e-7, atol=1e-12
        )
        for _ in range(200):
            action = stock.action_space.sample()
            observation, reward, terminated, _, info = stock.step(action)
            step = worlds.step(torch.from_numpy(np.stack([-action, action, action])), live)
            np.testing.assert_allclose(
                step.observations[1], observation, rtol=1e-7, atol=1e-12, equal_nan=False
            )
            assert step.rewards[1] == pytest.approx(reward, rel=1e-6, abs=1e-6)
            assert step.terminated[1] == terminated
            bonus = info.get("reward_survive", env == "HumanoidStandup-v5")
            assert step.measures[SURVIVAL_BONUS][1] == bonus
        # A world that is not live is not stepped.
        assert torch.equal(step.observations[2], observations[2])


# The median and the 90th percentile of an observation's largest error, relative to 1 + its size.
TOLERANCE = (1e-4, 1e-3)
# MJX turns the friction pyramid of a steep capsule on a plane to the world's axes, where MuJoCo
# follows the capsule.
MJX_ANT_TOLERANCE = (2e-2, 1.0)
# On a CPU, MJX takes minutes to compile a model with contacts and RK4.
IN_CI = {"mjx": (), "warp": ("Hopper-v5",)}


def engine_case(env, sim):
    marks = needs(sim)
    if env not in IN_CI[sim]:
        marks.append(pytest.mark.exhaustive)
    return pytest.param(env, sim, marks=marks)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("env", "sim"), [engine_case(env, sim) for env in TASKS for sim in IN_CI])
def test_one_step_from_gymnasiums_states(env, sim, device, capsys):
    task = open_task(env, {}, None)
    device = torch.device(device)
    solver = task.definition.model.opt.solver
    task.env.unwrapped.model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    states, actions, (observations, rewards, endings) = visited(task, 64)
    task.definition.model.opt.solver = solver
    task.definition.start = states.__getitem__
    worlds = engine(sim, task, 64, device)
    worlds.reset(torch.arange(64, device=device))
    live = torch.ones(64, dtype=torch.bool, device=device)
    step = worlds.step(torch.from_numpy(actions).to(device), live)
    tolerances = MJX_ANT_TOLERANCE if (env, sim) == ("Ant-v5", "mjx") else TOLERANCE
    assert ("Newton" in capsys.readouterr().err) == env.startswith("Humanoid")
    errors = (
        (abs(step.observations.cpu().numpy() - observations) / (1 + abs(observations))).max(1),
        abs(step.rewards.cpu().numpy() - rewards) / (1 + abs(rewards)),
    )
    print(env, sim, np.quantile(errors, [0.5, 0.9], axis=1).T.tolist())
    assert (tolerances >= np.quantile(errors, [0.5, 0.9], axis=1).T).all()
    assert step.terminated.bool().tolist() == endings.tolist()


@pytest.mark.parametrize("sim", ["mujoco", "gymnasium"])
def test_a_world_that_mujoco_resets_fails_alone_and_leaves_no_log(sim):
    model = Path(open_task("Swimmer-v5", {}, None).env.unwrapped.fullpath).read_text()
    Path("wild.xml").write_text(model.replace('gear="150.0"', 'gear="1e13"'))
    contestants = Contestants(open_task("Swimmer-v5", {"xml_file": "./wild.xml"}, 5), "linear", 3)
    contestants.genomes[[0, 2]] = 0
    failed = contestants.roll_out(sim, [0, 1]).returns.isnan()
    assert failed.tolist() == [[False] * 2, [True] * 2, [False] * 2]
    assert [path.name for path in Path().iterdir()] == ["wild.xml"]


def test_an_argument_that_is_not_honored_goes_to_the_workers(cli):
    small = ("--generations", 1, "--population", 2, "--eval-episodes", 1, "--max-episode-steps", 3)
    err = cli("train", "HalfCheetah-v5", "--env-args", "render_mode=rgb_array", *small).err
    assert "does not honor render_mode, so this runs on --sim gymnasium" in err
    assert "simulator fused on cpu" in cli("train", "Pusher-v5", *small).err
    assert [path.name for path in Path().iterdir()] == ["runs"]


def test_observations_and_actions_have_their_joints_names():
    hopper = open_task("Hopper-v5", {}, None).info
    ant = open_task("Ant-v5", {}, None).info
    pendulum = open_task("InvertedPendulum-v5", {}, None).info
    assert hopper.observation_names[:3] == ("height", "pitch", "thigh_angle")
    assert hopper.action_names == ("thigh", "leg", "foot")
    assert ant.observation_names[26:28] == ("ankle_4_velocity", "x27")
    assert ant.action_names[0] == "hip_4"
    assert pendulum.observation_names == (
        "cart_position",
        "pole_angle",
        "cart_velocity",
        "pole_velocity",
    )


@pytest.mark.parametrize("sim", few_in_ci(["mujoco", "gymnasium"], ["gymnasium"]))
@pytest.mark.slow
def test_the_survival_bonus_is_scaled_for_selection_only(sim, train):
    settings = {
        "sim": sim,
        "policy": "linear",
        "episodes": 1,
        "generations": 3,
        "eval_every": 1,
        "eval_episodes": 1,
    }
    settings |= {"algo": "ars", "survival_scale": 1}
    scaled = train("Hopper-v5", **settings | {"survival_scale": 0.25})
    paid_less = train("Hopper-v5", env_args={"healthy_reward": 0.25}, **settings)
    usual = train("Hopper-v5", **settings)
    steps = [[row["env_steps"] for row in run.history] for run in (scaled, paid_less, usual)]
    assert steps[0] == steps[1] != steps[2]  # it searches as if the bonus were smaller
    assert (
        scaled.history[0]["return_mean"]
        == usual.history[0]["return_mean"]
        > paid_less.history[0]["return_mean"]
    )
