"""A user's mistake gets one message that names it."""

import errno
import random
import re
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.classic_control import AcrobotEnv, PendulumEnv

import neuroevo
from neuroevo.cli import main
from neuroevo.runs.metrics import MetricsFile
from neuroevo.settings.layers import read_layer
from support.toy_envs import Toy


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(0.7,2)", [0.7, 2]),
        ("(-inf, .5)", [-np.inf, 0.5]),
        (".5", 0.5),
        ("5.", 5.0),
        ("1.2.3", "1.2.3"),
        ("(a)", "(a)"),
    ],
)
def test_env_arguments_are_read_as_people_mean_them(text, value):
    assert read_layer({"env_args": [f"x={text}"]})["env_args"] == {"x": value}


ARGUMENTS = {
    "Pendulum-v1": "g render_mode",
    "CartPole-v1": "sutton_barto_reward",
    "Hopper-v5": "healthy_z_range frame_skip reset_noise_scale xml_file healthy_reward",
    "Ant-v5": "main_body contact_force_range terminate_when_unhealthy default_camera_config",
    "Reacher-v5": "reward_dist_weight frame_skip",
    "FrozenLake-v1": "map_name desc is_slippery",
    "robot/hover": "model noise latency forward tilt",
}
VALUES = [
    "0",
    "-1",
    "2.5",
    "nope",
    "",
    "[]",
    "[1]",
    "(0.7,2)",
    "[1,2,3]",
    '["a","b"]',
    "{a=1}",
    "true",
    "nan",
]


@pytest.mark.slow
def test_no_mistyped_env_argument_gives_a_traceback():
    cases = [
        (env, f"{name}={value}")
        for env, names in ARGUMENTS.items()
        for name in names.split()
        for value in VALUES
    ]
    statuses = {}
    for env, argument in random.Random(0).sample(cases, 200):
        statuses[env, argument] = main(["check", env, "--env-args", argument, "--states", "0"])
    assert set(statuses.values()) == {0, 2}
    for env, argument in [("Hopper-v5", "frame_skip=0"), ("Ant-v5", "main_body=nope")]:
        assert main(["train", env, "--env-args", argument]) == 2


class OnlyObservation(Toy):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]


class NoSeed(Toy):
    def reset(self):
        return super().reset()


class FourValues(Toy):
    def step(self, action):
        return *super().step(action)[:3], {}


class NoReward(Toy):
    def reward(self, action):
        return None


OldEnv = type("Env", (), {"__module__": "gym.core"})


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: type("Mine", (OldEnv,), {})(), "old gym package; derive it from gymnasium.Env"),
        (OnlyObservation, "old gym API; end it with `return observation, {}`"),
        (NoSeed, "old gym API .* seed=None"),
        (FourValues, "4 values, as in the old gym API"),
        (NoReward, "the reward None; it must be one number"),
    ],
)
@pytest.mark.slow
def test_an_env_of_the_old_api_is_told_the_cure(env, message, train):
    with pytest.raises(neuroevo.UserError, match=message):
        train(env, threads=1)


@pytest.mark.slow
def test_an_env_that_ignores_its_seed_gets_one_warning(train, capfd):
    class Unseeded(Toy):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    train(Unseeded, threads=1)
    assert capfd.readouterr().err.count("starts differently from one seed") == 1
    train(Toy, threads=1, generations=1)
    assert "seed" not in capfd.readouterr().err


def test_a_module_with_a_hidden_state_is_refused(train):
    class Remembering(torch.nn.Linear):
        state = 0.0

        def forward(self, observation):
            self.state = 0.5 * self.state + super().forward(observation)
            return self.state

    module = Remembering(3, 1)
    for parameter in module.parameters():
        parameter.data.zero_()
    with pytest.raises(neuroevo.UserError, match="depends on its earlier calls"):
        train(policy=module)


@pytest.mark.slow
def test_a_changed_class_is_honored_and_not_fused(train, monkeypatch):
    monkeypatch.setattr(AcrobotEnv, "LINK_MASS_2", 3)
    run = train("Acrobot-v1", generations=1, population=2, max_episode_steps=3, threads=1)
    assert run.best.details["sim"] == "gymnasium"

    step = PendulumEnv.step
    monkeypatch.setattr(
        PendulumEnv, "step", lambda env, action: (step(env, action)[0], 1.0, False, False, {})
    )
    with neuroevo.Evaluator("Pendulum-v1", max_episode_steps=3, threads=1) as evaluator:
        assert evaluator(np.zeros((1, evaluator.parameters))).returns.mean() == 3


@pytest.mark.slow
def test_workers_see_the_scripts_registry_and_stay_quiet(monkeypatch, capfd):
    Path("fifty.py").write_text(
        "import gymnasium as gym\nfrom support.toy_envs import Toy\n\nclass Own(Toy): pass\n\n"
        "for i in range(50):\n    gym.register(f'Fifty{i}-v0', 'fifty:Own')\n"
    )
    weightless = gym.envs.registration.EnvSpec(
        "Pendulum-v1", gym.spec("Pendulum-v1").entry_point, kwargs={"g": 0.0}
    )
    monkeypatch.setitem(gym.registry, "Pendulum-v1", weightless)
    monkeypatch.syspath_prepend(Path.cwd())
    for name in ("Pendulum-v1", "fifty:Fifty7-v0"):
        with neuroevo.Evaluator(
            lambda name=name: gym.make(name), max_episode_steps=9, threads=1
        ) as evaluator:
            center = evaluator.initial()
            found = evaluator(center[None], seeds=[0]).returns.item()
        env = gym.make(name)
        env.reset(seed=0)
        assert found == pytest.approx(sum(env.step(np.zeros(1, np.float32))[1] for _ in range(9)))
    assert "Overriding" not in capfd.readouterr().err
    for index in range(50):
        del gym.registry[f"Fifty{index}-v0"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train Pendulum-v1 --eval-episodes 1e9", "lower --eval-episodes"),
        (
            "train Pendulum-v1 --algo cmaes --hidden 1000 1000",
            "--algo cmaes .* use --algo sep-cmaes",
        ),
        ("train Pendulum-v1 --islands 1e6", "--islands 1000000 must be at most"),
        ("sweep Pendulum-v1 --seeds 0-10000", "--seeds has more values than the 10,000"),
        ("distill ppo.zip --env Pendulum-v1", "holds pickles.* PPO.load"),
        ("distill broken.onnx --env Pendulum-v1", "cannot be read as an ONNX model"),
    ],
)
def test_the_message_names_what_is_at_fault(command, message, cli):
    Path("broken.onnx").write_text("no model")
    assert re.search(message, cli(*command.split(), status=2).err)


def test_a_failed_write_names_its_file(tmp_path):
    def full(line):
        raise OSError(errno.ENOSPC, "No space left on device")

    metrics = MetricsFile(tmp_path)
    metrics.close()
    metrics.file = types.SimpleNamespace(write=full)
    with pytest.raises(OSError, match=r"cannot write .*metrics\.jsonl: No space"):
        metrics.append({"generation": 1})


def test_the_shipped_examples_are_found_from_any_folder(cli):
    assert not Path("envs").exists()
    cli("check", "envs/crawler.py:make_crawler", "--states", 0)
    assert neuroevo.__getattr__("algorithms").PGPE
