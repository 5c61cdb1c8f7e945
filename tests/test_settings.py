from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

import neuroevo
from neuroevo import UserError
from neuroevo.controllers.policy_file import settings_of
from neuroevo.runs.formats.config_file import config_text, read_config
from neuroevo.settings.algorithm import AlgorithmSettings
from neuroevo.settings.fields import option
from neuroevo.settings.layers import algorithm_fields, read_layer
from neuroevo.settings.presets import presets, read_variant
from neuroevo.settings.registry import ALGORITHMS
from neuroevo.settings.resolve import combine, new_config
from neuroevo.settings.saved import resumed_config

CLEAN = """env = "Pendulum-v1"
algo = "pgpe"
hidden = [16, 8]
max_env_steps = 1000000
normalize = false
sigma = 1.0
"""


def config_from(content):
    Path("config.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return new_config({}, read_config(Path("config.toml")), settings_of)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("max_env_steps", "max-env-steps"),
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", '"1_000_000"'),
        CLEAN.replace("pgpe", "PGPE").replace("sigma", "Sigma"),
        CLEAN.replace("[16, 8]", '"16 8"').replace("1.0", "1"),
        CLEAN.replace("normalize = false", 'normalize = "False"'),
        CLEAN.replace("sigma", "[pgpe]\nsigma") + "[gp]\nmax_nodes = 9\n",
    ],
)
def test_other_spellings_give_the_same_config(content):
    assert config_from(content) == config_from(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("sigma", "sigam", "did you mean sigma"),
        ('"pgpe"', '"pgep"', "did you mean pgpe"),
        ("1000000", "1.5", "whole number"),
        ("1000000", "true", "whole number"),
        ("1000000", '"1,000"', "whole number"),
        ("1.0", "nan", "must be a number"),
        ("1.0", "-1", "above 0"),
        ("1.0", "", "line 6"),
        ("sigma = 1.0", "max-env-steps = 3", "set twice"),
        ("sigma = 1.0", "population = 33", "use 32 or 34"),
        ("sigma = 1.0", "population = 1", "at least 2"),
        ("sigma = 1.0", 'policy = "tree"', "cannot evolve"),
    ],
)
def test_mistakes_name_their_cause(old, new, message):
    with pytest.raises(UserError, match=message):
        config_from(CLEAN.replace(old, new))


def test_a_configs_episode_length_stays_with_its_task():
    file = {"env": "CartPole-v1", "max_episode_steps": 500}
    assert new_config({"env": "CartPole-v1"}, file, settings_of).max_episode_steps == 500
    assert new_config({"env": "Pendulum-v1"}, file, settings_of).max_episode_steps is None


def test_layers_override_in_order():
    preset = {
        "env": "A",
        "seed": 1,
        "episodes": 1,
        "sigma": 1.0,
        "target": 5.0,
        "openes": {"eval_every": 9, "seed": 2},
    }
    config = combine(
        preset, {"algo": "openes", "episodes": 2, "sigma": 2.0, "generations": 7}, {"sigma": 3.0}
    )
    assert (config.seed, config.eval_every, config.episodes) == (2, 9, 2)
    assert config.algorithm.sigma == 3.0
    assert (config.target, config.generations) == (None, 7)


@pytest.mark.parametrize(
    ("file", "flags", "expected"),
    [
        ({}, {"algo": "gp"}, ("gp", "tree")),
        ({}, {"policy": "tree"}, ("gp", "tree")),
        ({}, {"hidden": (8,)}, ("openes", "mlp")),
        ({"algo": "gp", "policy": "tree"}, {"algo": "pgpe"}, ("pgpe", "linear")),
        ({"algo": "gp", "policy": "tree"}, {"policy": "mlp"}, ("openes", "mlp")),
    ],
)
def test_algorithm_and_policy_imply_each_other(file, flags, expected):
    config = combine({"env": "A", "algo": "openes", "policy": "linear"}, file, flags)
    assert (config.algo, config.policy) == expected


def test_a_setting_of_another_algorithm_gets_a_warning(capsys):
    combine({}, {}, {"env": "A", "algo": "gp", "momentum": 0.5})
    assert "no use for --momentum" in capsys.readouterr().err


@dataclass(frozen=True)
class Namesake(AlgorithmSettings):
    top_share: int = option(50, "in percent, where that of ARS is a fraction", low=10, high=100)


@pytest.fixture
def namesake(monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "namesake", SimpleNamespace(settings=Namesake, genome="vector"))
    algorithm_fields.cache_clear()
    yield
    algorithm_fields.cache_clear()


@pytest.mark.parametrize("in_a_table", [False, True])
def test_settings_of_one_name_each_keep_their_algorithms_limits(in_a_table, namesake):
    def top_share(algo, text):
        given = {"top_share": text}
        file = read_layer({algo: given} if in_a_table else given)
        return combine({}, file, {"env": "A", "algo": algo}).algorithm.top_share

    assert top_share("ars", "0.25") == 0.25
    assert repr(top_share("namesake", "25")) == "25"
    for algo, text, message in [
        ("ars", "25", "at most 1$"),
        ("namesake", "0.25", "whole number"),
        ("namesake", "1", "at least 10"),
    ]:
        with pytest.raises(UserError, match=message):
            top_share(algo, text)


def test_env_arguments_are_toml_or_else_text():
    words = ["a=1", "b=2.5", "c=False", "d=[1, inf]", "e=robot.xml", 'f="7"', "g=x=y", "h="]
    expected = {
        "a": 1,
        "b": 2.5,
        "c": False,
        "d": [1, float("inf")],
        "e": "robot.xml",
        "f": "7",
        "g": "x=y",
        "h": "",
    }
    assert read_layer({"env_args": words}) == {"env_args": expected}
    with pytest.raises(UserError, match="cannot be saved"):
        read_layer({"env_args": {"a": object()}})


def naming(algo):
    """The flags that an algorithm cannot go without."""
    measures = {"map-elites": {"descriptors": ("effort",)}, "nsga2": {"minimize": ("effort",)}}
    return {"algo": algo} | measures.get(algo, {})


@pytest.mark.parametrize("task", presets())
def test_every_preset_is_valid_and_survives_being_saved(task):
    for algo in ALGORITHMS:
        flags = {"env": task, "env_args": {'"odd"\nkey': "'''\\"}}
        config = new_config(flags | naming(algo), {}, settings_of)
        assert config_from(config_text(config)) == config


def test_widths_in_an_algorithms_table_overrule_a_linear_policy_above_it():
    file = read_layer({"policy": "linear", "ars": {"hidden": [8]}})
    assert new_config({"env": "A", "algo": "ars"}, file, settings_of).policy == "mlp"
    assert new_config({"env": "A", "algo": "pgpe"}, file, settings_of).policy == "linear"


def gpu_config(env, **flags):
    return new_config({"env": env, "preset": "gpu"} | flags, {}, settings_of)


@pytest.mark.parametrize(
    ("flags", "population", "steps"),
    [
        ({}, 8192, 64 * 399_000_000),
        ({"episodes": 3}, 4096, 32 * 399_000_000),
        ({"islands": 16}, 512, 4 * 399_000_000),
        ({"population": 100}, 100, 399_000_000),
        ({"algo_args": {"population": 32}}, 32, 399_000_000),
        ({"max_env_steps": 1000}, 8192, 1000),
        ({"time_limit": 5}, 8192, None),
    ],
)
def test_the_gpu_preset_scales_what_the_user_has_left_to_it(flags, population, steps):
    config = gpu_config("Hopper-v5", **flags)
    assert (config.algorithm.population, config.max_env_steps) == (population, steps)


def test_the_gpu_preset_widens_a_saved_run_once():
    saved = read_layer(new_config({"env": "Hopper-v5"}, {}, settings_of).flat())
    wide = new_config({"preset": "gpu"}, saved, settings_of)
    assert (wide.algorithm.population, wide.max_env_steps) == (8192, 64 * 399_000_000)
    assert new_config({}, read_layer(wide.flat()), settings_of) == wide


def test_another_algorithm_does_not_inherit_a_saved_runs_trial_of_ppo():
    saved = read_layer(new_config({"env": "Own-v0"}, {}, settings_of).flat())
    assert new_config({"seed": 1}, saved, settings_of).try_ppo == "auto"
    assert new_config({"algo": "pgpe"}, saved, settings_of).try_ppo == "never"


@pytest.mark.parametrize("task", [task for task in presets() if read_variant(task, "long")])
def test_a_long_preset_is_used_as_it_stands(task, capsys):
    tables = dict(read_variant(task, "long"))
    usual = tables.pop("algo")
    assert usual in tables
    assert "distill" in tables
    assert new_config({"env": task, "preset": "long"}, {}, dict).algo == usual
    for algo, table in tables.items():
        config = new_config({"env": task, "preset": "long", "algo": algo}, {}, dict)
        assert table.items() <= config.flat().items()
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("task", [*presets(), "Blackjack-v1"])
def test_the_gpu_preset_changes_only_the_width_of_every_learner(task, capfd):
    for algo in ALGORITHMS:
        config = gpu_config(task, **naming(algo))
        assert 8192 <= config.islands * config.algorithm.worlds(config.episodes) < 2 * 8192
        wide = config.flat()
        usual = new_config({"env": task} | naming(algo), {}, settings_of).flat()
        changed = {name for name in wide if wide[name] != usual[name]}
        assert changed <= {"preset", "max_env_steps", *config.algorithm.WIDTHS}
    assert capfd.readouterr().err == ""


def test_a_run_with_the_first_gpu_presets_sizes_resumes_with_them(train):
    """That preset gave every algorithm 8,192 members of 8 episodes."""
    settings = {
        "algo": "openes",
        "population": 8192,
        "episodes": 8,
        "max_episode_steps": 1,
        "generations": 1,
    }
    run = train("CartPole-v1", preset="gpu", **settings)
    assert neuroevo.resume(run.path, generations=2).last_row["env_steps"] >= 2 * 8192 * 8

    saved = new_config(
        {"env": "HalfCheetah-v5", "episodes": 8, "population": 8192}, {}, settings_of
    )
    saved = saved.flat() | {"preset": "gpu"}
    assert resumed_config(read_layer(saved), {}).flat() == saved
