"""Every setting that is given acts, or gets a warning."""

import tomllib
from pathlib import Path

import pytest

from neuroevo.settings.fields import fields_of, flag
from neuroevo.settings.groups import GROUPS
from neuroevo.settings.registry import ALGORITHMS
from support.helpers import SEARCHES, untimed

# Where halving or doubling the default would not show in a short run.
OTHER_VALUES = {
    "functions": ["add"],
    "inputs": ["cos_angle"],
    "mutations": ["point:0.9"],
    "hidden": [3],
    "island_settings": {"population": [8]},
    "policy": "linear",
    "logger": ["none"],
    "wandb_tags": ["tag"],
    "max_sigma_change": 1e-3,
    "training_horizon": 3,
    "max_episode_steps": 7,
    "env_args": {"g": 5.0},
    "weight_decay": 0.5,
    "size_penalty": 5.0,
    "elite_share": 0.5,
    "generations": 3,
    "max_env_steps": 1,
    "time_limit": 1e-9,
    "target": -1e9,
    "eval_every": 1,
    "max_nodes": 5,
    "family_size": 4,
}
# These do not show in a short run's metrics, and have tests of their own.
ELSEWHERE = (
    "env preset init entry algo sim device threads processes out clip checkpoint_every log_every "
    "logger restart_after auto_restart test_episodes pbt_every try_ppo"
)


def other_value(field):
    if field.name in OTHER_VALUES:
        return OTHER_VALUES[field.name]
    if field.option.choices:
        return next(choice for choice in field.option.choices if choice != field.default)
    if field.type is bool:
        return not field.default
    if field.type is int:
        return field.default + 2
    return "name" if field.type is str else (field.default or 0.6) / 2


def walk(fields, algo, train, capfd):
    def metrics(**settings):
        small = {"algo": algo, "generations": 6, "max_episode_steps": 20, "logger": "none"}
        rows = train("Pendulum-v1", **small | settings).history
        return list(map(untimed, rows))

    usual = metrics()
    assert "no effect" not in capfd.readouterr().err
    silent = []
    for name, field in fields.items():
        acts = metrics(**{name: other_value(field)}) != usual
        is_warned_of = flag(name) in capfd.readouterr().err
        if acts == is_warned_of:
            silent.append((name, acts))
    assert silent == []


@pytest.mark.slow
@pytest.mark.parametrize("algo", SEARCHES)
def test_each_setting_of_an_algorithm(algo, train, capfd):
    walk(fields_of(ALGORITHMS[algo].settings), algo, train, capfd)


@pytest.mark.slow
def test_each_setting_of_a_run(train, capfd):
    fields = {name: each for group in GROUPS.values() for name, each in fields_of(group).items()}
    walk(
        {n: each for n, each in fields.items() if n not in ELSEWHERE.split()}, "pgpe", train, capfd
    )


def test_tables_add_to_the_top_level_and_a_stray_line_gets_a_warning(cli):
    Path("run.toml").write_text(
        'env = "Hopper-v5"\nalgo = "pgpe"\nenv_args = { healthy_reward = 2.0 }\n'
        "[pgpe]\nenv_args = { ctrl_cost_weight = 0.5 }\n[gp]\nmax_nodes = 9\nseed = 7\n"
    )
    small = ("--generations", 1, "--population", 2, "--sim", "mujoco", "--max-episode-steps", 2)
    err = cli("train", "--config", "run.toml", *small, "--out", "run").err
    assert "the config's seed has no effect on this run, since it is in the table [gp]" in err
    saved = tomllib.loads(Path("run/config.toml").read_text())
    assert saved["env_args"] == {"healthy_reward": 2.0, "ctrl_cost_weight": 0.5}
    assert "no effect" not in cli("train", "--config", "run/config.toml").err


@pytest.mark.slow
def test_a_sweep_honors_its_configs_seed_and_device(cli):
    Path("sweep.toml").write_text('seed = 7\ndevice = "cuda:99"\nout = "study"\n')
    result = cli("sweep", "CartPole-v1", "--config", "sweep.toml", status=1)
    assert "study/CartPole-v1/pgpe/seed7" in result.out and "--device cuda:99" in result.err
