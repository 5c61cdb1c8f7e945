"""What a task without a preset gets, and networks that read only some of their inputs."""

import numpy as np
import pytest

import neuroevo
from neuroevo.runs.formats.config_file import read_config
from neuroevo.settings.resolve import new_config
from support.helpers import ROOT, outcome


@pytest.mark.parametrize(
    ("flags", "algo", "activation"),
    [
        ({}, "sep-cmaes", "relu"),
        ({"policy": "recurrent"}, "sep-cmaes", "tanh"),
        ({"max_speed": 0.1}, "pgpe", "tanh"),
        ({"algo": "openes"}, "openes", "tanh"),
    ],
)
def test_the_general_preset_gives_way_to_the_users_choices(flags, algo, activation, capfd):
    config = new_config({"env": "Own-v0"} | flags, {}, dict)
    assert (config.algo, config.activation) == (algo, activation)
    assert config.auto_restart == (algo == "sep-cmaes")
    assert capfd.readouterr().err == ""


def test_a_stalled_search_is_narrowed_twice_and_then_starts_again(train):
    """No member reaches the flag in 20 steps, so nothing else changes sigma."""
    stalled = {"preset": "none", "max_episode_steps": 20, "eval_every": 1}
    whole = train("MountainCar-v0", **stalled, generations=63)
    rows = {row["generation"]: row for row in whole.history}
    sigmas = [rows[generation]["sigma"] for generation in (16, 17, 32, 61, 62)]
    assert sigmas == pytest.approx([0.2, 0.1, 0.05, 0.05, 0.2])
    assert (rows[61]["restarts"], rows[62]["restarts"]) == (0, 1)

    halted = train("MountainCar-v0", **stalled, generations=20)
    assert outcome(neuroevo.resume(halted, generations=63, quiet=True)) == outcome(whole)


@pytest.mark.slow
def test_the_defaults_swing_the_pendulum_up():
    """With this seed, evolution alone settles on spinning it."""
    run = neuroevo.train("Pendulum-v1", preset="none", seed=105, quiet=True)
    assert run.summary["test_return"] > -250


def test_a_network_ignores_the_inputs_that_it_is_not_given(train):
    settings = {"inputs": ["cos_angle", "x2"], "islands": 2, "migration_every": 1, "algo": "ga"}
    first = train(**settings)
    for run in (first, train(init=first), neuroevo.resume(first, generations=6, quiet=True)):
        assert run.last_row["failed"] == 0
        actions = [run.best(x) for x in ([0.1, 0.2, 0.3], [0.1, -0.9, 0.3], [0.2, 0.2, 0.3])]
        assert np.isfinite(actions).all()
        assert actions[0] == actions[1] != actions[2]
    with pytest.raises(neuroevo.UserError, match="no weights for sin_angle"):
        train(init=first, inputs=["x0", "x1", "x2"])


def test_a_released_runs_config_takes_no_newer_setting_from_a_preset():
    saved = read_config(ROOT / "tests/fixtures/format1/gp/config.toml")
    search = new_config({"env": "Ant-v5"}, saved, dict).algorithm
    assert (search.family_size, search.inputs) == (1, ())
    saved = read_config(ROOT / "tests/fixtures/format1/sep-cmaes/config.toml")
    config = new_config({"env": "Own-v0"}, saved, dict)
    assert (config.activation, config.auto_restart, config.eval_early) == ("tanh", False, False)


def test_a_presets_inputs_give_way_to_another_model_and_to_a_starting_policy():
    flags = {"env": "Ant-v5", "algo": "gp"}
    assert len(new_config(flags, {}, dict).algorithm.inputs) == 27
    assert not new_config(flags | {"env_args": {"xml_file": "a.xml"}}, {}, dict).algorithm.inputs
    start = neuroevo.load("ant-formula").settings()
    assert not new_config(flags | {"init": "ant-formula"}, {}, lambda *_: start).algorithm.inputs
