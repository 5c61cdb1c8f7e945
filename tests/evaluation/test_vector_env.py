"""make_vec against Gymnasium's own vector env, step by step and across resets."""

import copy
import pickle

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode

import neuroevo
from neuroevo import UserError, make_vec
from support.helpers import ROOT
from support.mujoco_envs import SLIDER
from support.one_step import Reader

ENVS = 11  # more than one register of lanes, and no multiple of one
CRAWLER = f"{ROOT}/envs/crawler.py:make_crawler"
NO_SLIP = mujoco.MjModel.from_xml_string(
    (SLIDER % 1).replace("<option", '<option noslip_iterations="3"')
)
CLASSIC = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
MUJOCO = ["HalfCheetah-v5", "Hopper-v5", "Reacher-v5", "InvertedDoublePendulum-v5"]
OTHER_MUJOCO = ["Ant-v5", "Walker2d-v5", "Swimmer-v5", "InvertedPendulum-v5"]


def both(name, mode=AutoresetMode.NEXT_STEP, **arguments):
    stock = gym.make_vec(name, ENVS, "sync", {"autoreset_mode": mode}, **arguments)
    return make_vec(name, ENVS, autoreset_mode=mode, **arguments), stock


def draw_actions(space):
    """Continuous ones go past their bounds, as an unclipped Gaussian policy's do."""
    actions = space.sample()
    return actions * np.float32(1.3) if isinstance(space, gym.spaces.Box) else actions


def assert_close(ours, stock):
    assert ours.dtype == stock.dtype
    np.testing.assert_allclose(ours, stock, atol=5e-3, rtol=5e-3)


def assert_same_steps(ours, stock, steps):
    """Gives how many episodes ended."""
    stock.action_space.seed(0)
    ends = 0
    for _ in range(steps):
        actions = draw_actions(stock.action_space)
        *results, infos = ours.step(actions)
        *expected, stock_infos = stock.step(actions)
        for result, reference in zip(results, expected, strict=True):
            assert_close(result, reference)
        ended = expected[2] | expected[3]
        ends += ended.sum()
        assert ("final_obs" in infos) == ("final_obs" in stock_infos)
        if "final_obs" in infos:
            assert infos["_final_obs"].tolist() == stock_infos["_final_obs"].tolist()
            assert all(each is None for each in infos["final_obs"][~ended])
            assert_close(*(np.stack(each["final_obs"][ended]) for each in (infos, stock_infos)))
        if stock.autoreset_mode == AutoresetMode.DISABLED and ended.any():
            assert_close(*(each.reset(options={"reset_mask": ended})[0] for each in (ours, stock)))
    return ends


@pytest.mark.parametrize(
    "name",
    [
        *CLASSIC,
        *(pytest.param(name, marks=pytest.mark.slow) for name in MUJOCO),
        *(pytest.param(name, marks=pytest.mark.exhaustive) for name in OTHER_MUJOCO),
    ],
)
def test_it_steps_and_resets_as_gymnasium_does(name):
    ours, stock = both(name, max_episode_steps=4)
    assert isinstance(ours, gym.vector.VectorEnv)
    for space in (
        "observation_space",
        "action_space",
        "single_observation_space",
        "single_action_space",
    ):
        assert getattr(ours, space) == getattr(stock, space)
    assert_close(ours.reset(seed=5)[0], stock.reset(seed=5)[0])
    assert assert_same_steps(ours, stock, 16) >= 3 * ENVS


@pytest.mark.parametrize("mode", AutoresetMode)
def test_each_autoreset_mode_follows_episodes_of_unequal_length(mode):
    ours, stock = both("CartPole-v1", mode, max_episode_steps=20)
    assert ours.metadata["autoreset_mode"] == mode
    assert_close(ours.reset(seed=0)[0], stock.reset(seed=0)[0])
    assert assert_same_steps(ours, stock, 70) > 3 * ENVS


def test_seeds_follow_gymnasiums_rules():
    ours, stock = both("Pendulum-v1", g=3.0)
    some = [7 if env % 2 else None for env in range(ENVS)]
    for seed in (1, None, some, None):
        assert_close(ours.reset(seed=seed)[0], stock.reset(seed=seed)[0])
        assert_same_steps(ours, stock, 2)
    unseeded = [make_vec("Pendulum-v1", 2).reset()[0] for _ in range(2)]
    assert len(np.unique(np.concatenate(unseeded), axis=0)) == 4


def test_torch_tensors_have_numpys_values_and_stay_as_they_were_given(device):
    arrays = make_vec("CartPole-v1", ENVS)
    tensors = make_vec("CartPole-v1", ENVS, device=device)
    expected = [arrays.reset(seed=0)[0]]
    given = [tensors.reset(seed=0)[0]]
    for _ in range(15):
        expected += arrays.step(np.ones(ENVS, int))[:4]
        given += tensors.step(torch.ones(ENVS, dtype=torch.int64, device=device))[:4]
    assert any(array.any() for array in expected[3::4])  # some have terminated
    for tensor, array in zip(given, expected, strict=True):
        assert tensor.device == device
        np.testing.assert_array_equal(tensor.cpu().numpy(), array)


@pytest.mark.slow
def test_a_task_of_ones_own_gives_the_evaluators_returns_on_any_number_of_threads():
    with neuroevo.Evaluator(CRAWLER, policy="linear", max_episode_steps=20) as evaluator:
        genome = evaluator.initial()
        genome[-2:] = 0.5  # the biases, so that the action is constant
        expected = evaluator(genome, range(3, 303)).returns[0].numpy()
    runs = []
    for threads in (1, 2):
        envs = make_vec(CRAWLER, 300, max_episode_steps=20, threads=threads)
        first, _ = envs.reset(seed=3)
        rewards = [envs.step(np.full((300, 2), 0.5))[1] for _ in range(20)]
        second = envs.step(np.zeros((300, 2)))[0]
        np.testing.assert_allclose(sum(rewards), expected, atol=1e-4)
        assert (first != second).any(1).all()
        runs.append(np.column_stack([*rewards, second]))
    np.testing.assert_array_equal(*runs)


@pytest.mark.parametrize("tensors_on", [None, "cpu"])
@pytest.mark.parametrize("name", ["Pendulum-v1", pytest.param(CRAWLER, marks=pytest.mark.slow)])
def test_a_deep_copy_goes_on_alone_from_the_same_state(name, tensors_on):
    def continued(envs):
        mask = np.arange(ENVS) % 2 == 0
        results = [envs.reset(options={"reset_mask": mask})[0]]
        for _ in range(7):  # past a truncation, whose reset draws from the generators
            results += envs.step(actions)[:4]
        return np.column_stack(results)

    original, untouched = (
        make_vec(name, ENVS, device=tensors_on, max_episode_steps=5) for _ in range(2)
    )
    actions = np.full(original.action_space.shape, 0.5)
    for envs in (original, untouched):
        envs.reset(seed=0)
        envs.step(actions)
    expected = continued(untouched)
    first = copy.deepcopy(original)
    second = copy.deepcopy(gym.vector.VectorWrapper(first))
    np.testing.assert_array_equal(continued(first), expected)
    np.testing.assert_array_equal(continued(original), expected)
    original.close()
    np.testing.assert_array_equal(continued(second), expected)
    with pytest.raises(UserError, match="cannot be pickled"):
        pickle.dumps(first)


def test_gymnasiums_words_for_no_rendering_and_no_time_limit():
    ours, stock = both("Pendulum-v1", render_mode=None, max_episode_steps=-1, wrappers=None)
    assert ours.spec.max_episode_steps is None
    for envs in (ours, stock):
        envs.reset(seed=0)
        assert not any(envs.step(np.zeros((ENVS, 1)))[3].any() for _ in range(205))


def test_gymnasiums_wrappers_take_it():
    envs = gym.wrappers.vector.RecordEpisodeStatistics(make_vec("CartPole-v1", 4))
    envs = gym.wrappers.vector.NormalizeObservation(envs)
    envs.reset(seed=0)
    infos = [envs.step(np.zeros(4, int))[4] for _ in range(12)]
    episodes = [info["episode"] for info in infos if "episode" in info]
    assert episodes
    assert all((episode["r"] == episode["l"]).all() for episode in episodes)
    envs.close()


@pytest.mark.slow
def test_infos_hold_each_steps_measures():
    envs = make_vec("Hopper-v5", 2)
    envs.reset(seed=0)
    infos = [envs.step(np.zeros((2, 3)))[4] for _ in range(20)]
    assert [info["foot_contact"].tolist() for info in (infos[0], infos[-1])] == [
        [[0], [0]],
        [[1], [1]],
    ]
    assert infos[0]["survival_bonus"].tolist() == [1, 1]


def test_an_env_that_breaks_down_is_truncated_and_marked(capsys):
    envs = make_vec("Pendulum-v1", 2)
    envs.reset(seed=0)
    observations, rewards, _, truncated, infos = envs.step([[np.nan], [0]])
    assert truncated.tolist() == infos["failed"].tolist() == [True, False]
    assert np.isfinite(observations).all() and np.isfinite(rewards).all()
    assert "broke down" in capsys.readouterr().err
    assert np.linalg.norm(envs.step([[0], [0]])[0][0, :2]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("FrozenLake-v1", {}, "cannot be fused: it is not a MujocoTask or a NumpyTask"),
        (lambda: gym.make("Pendulum-v1"), {}, "cannot be fused: .* given by its name"),
        (lambda: Reader(NO_SLIP), {}, "cannot be fused: fused MuJoCo lacks <option noslip"),
        ("CartPole-v1", {"render_mode": "rgb_array"}, "does not honor render_mode"),
        ("CartPole-v1", {"wrappers": [gym.Wrapper]}, "does not honor wrappers"),
        ("CartPole-v1", {"env_args": 3}, "must be a dict"),
        ("Cartpol-v1", {}, "did you mean CartPole-v1"),
        ("CartPole-v1", {"num_envs": 0}, "at least 1"),
        (
            "CartPole-v1",
            {"num_envs": 10**12},
            "envs need about .* GB of memory, and the limit is 80%",
        ),
        ("CartPole-v1", {"device": "tpu"}, "must be cpu, cuda"),
        ("CartPole-v1", {"autoreset_mode": "never"}, "must be one of NextStep"),
    ],
)
def test_what_it_cannot_make_is_refused(name, arguments, message):
    with pytest.raises(UserError, match=message):
        make_vec(name, **arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda envs: envs.step([0, 1, 0]), r"actions must be \[2\], not \[3\]"),
        (lambda envs: envs.step([0, 2]), "from 0 to 1"),
        (lambda envs: envs.step(["left", "right"]), "array of numbers"),
        (lambda envs: envs.reset(seed=[1]), "a list of 2"),
        (lambda envs: envs.reset(seed=-1), "from 0"),
        (lambda envs: envs.reset(options={"low": 0.1}), "do not honor the reset option low"),
        (lambda envs: envs.reset(options={"reset_mask": [1, 0]}), "2 booleans"),
        (lambda envs: (envs.close(), envs.step([0, 0])), "is closed"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    envs = make_vec("CartPole-v1", 2)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset()
    with pytest.raises(UserError, match=message):
        call(envs)
