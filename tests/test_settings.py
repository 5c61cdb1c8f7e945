from pathlib import Path

import pytest

from neuroevo import UserError
from neuroevo.settings.config import ALGORITHM_SETTINGS
from neuroevo.settings.layers import read_file, read_layer, to_toml
from neuroevo.settings.presets import presets
from neuroevo.settings.resolve import combine, new_config

CLEAN = """env = "Pendulum-v1"
algo = "pgpe"
hidden = [16, 8]
max_env_steps = 1000000
normalize = false
sigma = 1.0
"""


def config_from(content):
    Path("config.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return new_config({}, read_file(Path("config.toml")))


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
        CLEAN.replace("normalize = false", 'normalise = "False"'),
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
    assert (config.seed, config.eval_every, config.episodes, config.algorithm.sigma) == (
        2,
        9,
        2,
        3.0,
    )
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
    combine({}, {}, {"env": "A", "algo": "gp", "sigma": 1.0})
    assert "no use for --sigma" in capsys.readouterr().err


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


@pytest.mark.parametrize("task", presets())
def test_every_preset_is_valid_and_survives_being_saved(task):
    for algo in ALGORITHM_SETTINGS:
        config = new_config({"env": task, "algo": algo, "env_args": {'"odd"\nkey': "'''\\"}}, {})
        assert config_from(to_toml(config)) == config
        large = new_config({"env": task, "algo": algo, "preset": "gpu"}, {})
        assert large.algorithm.population >= 128 and large.max_env_steps > (
            config.max_env_steps or 0
        )


def test_widths_in_an_algorithms_table_overrule_a_linear_policy_above_it():
    file = read_layer({"policy": "linear", "ars": {"hidden": [8]}})
    assert [new_config({"env": "A", "algo": algo}, file).policy for algo in ("ars", "pgpe")] == [
        "mlp",
        "linear",
    ]


def test_the_gpu_preset_says_that_it_is_untuned_and_yields_to_flags(capfd):
    config = new_config({"env": "Hopper-v5", "preset": "gpu", "episodes": 3}, {})
    assert (config.algorithm.population, config.episodes) == (
        8192,
        3,
    ) and "untuned" in capfd.readouterr().err
