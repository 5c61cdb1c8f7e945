"""Files that are damaged, malformed or a stranger's."""

import copy
import random
from pathlib import Path

import numpy as np
import pytest

import neuroevo
from neuroevo.cli import main
from neuroevo.runs.formats.container import read_container, write_container
from neuroevo.runs.formats.schema import Stored
from support.nets import small_mlp

ODD_VALUES = [None, True, -1, 0, 2**70, 1.5, "", "text", [], [None], [[1]], {}, {"a": 1}]


def rewritten(source, change, kind="policy", target="foreign.safetensors"):
    """With a checksum that fits, as anyone can make one."""
    arrays, header = read_container(Path(source), kind)
    change(header)
    write_container(Path(target), kind, Stored(arrays, header))
    return target


@pytest.mark.parametrize(("name", "kind"), [("best", "policy"), ("checkpoint", "checkpoint")])
@pytest.mark.slow
def test_no_flipped_bit_loads_as_other_content(name, kind, train):
    path = train(hidden=2).path / f"{name}.safetensors"
    content = path.read_bytes()
    expected = read_container(path, kind)
    generator = random.Random(0)
    refused = 0
    for bit in generator.sample(range(8 * len(content)), 2000):
        flipped = bytearray(content)
        flipped[bit // 8] ^= 1 << bit % 8
        Path("flipped").write_bytes(flipped)
        try:
            found = read_container(Path("flipped"), kind)
        except neuroevo.UserError:
            refused += 1
            continue
        assert found.header == expected.header
        np.testing.assert_equal(found.arrays, expected.arrays)
    assert refused > 1950


def places(value):
    """Each container within nested JSON, with each of its keys."""
    keys = (
        range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def spoil(header, generator):
    container, key = generator.choice(list(places(header)))
    if generator.random() < 0.15:
        del container[key]
    else:
        container[key] = copy.deepcopy(generator.choice(ODD_VALUES))


@pytest.mark.slow
@pytest.mark.parametrize(("env", "algo"), [("Pendulum-v1", "pgpe"), ("CartPole-v1", "gp")])
def test_a_malformed_policy_gives_no_traceback(env, algo, train):
    source = train(env, algo=algo, max_episode_steps=5).path / "best.safetensors"
    generator = random.Random(0)
    statuses = []
    for _ in range(500):
        policy = rewritten(source, lambda header: spoil(header, generator))
        statuses.append(main(["replay", policy, "--episodes=1", "--max-episode-steps=3"]))
        statuses.append(main(["export", policy, "--out", generator.choice(["a.c", "a.py"])]))
    assert set(statuses) == {0, 2}


@pytest.mark.slow
def test_a_malformed_checkpoint_gives_no_traceback(train):
    run = train(hidden=2, islands=2, logger="none", out="run")
    source = (run.path / "checkpoint.safetensors").rename("source")
    generator = random.Random(0)
    statuses = set()
    for _ in range(150):
        target = run.path / "checkpoint.safetensors"
        (run.path / "checkpoint-previous.safetensors").unlink(missing_ok=True)
        rewritten(source, lambda header: spoil(header, generator), "checkpoint", target)
        statuses.add(main(["resume", "run", "--generations=6"]))
    assert statuses == {0, 2}


def with_env(env, **arguments):
    return lambda header: header["task"].update(env=env, env_args=arguments)


@pytest.mark.parametrize(
    ("env", "arguments"),
    [
        ("os:mkdir", {"path": "called"}),
        (f"{random.__file__}:seed", {}),
        ("numpy:savetxt", {"fname": "called", "X": [1]}),
        ("gymnasium:make", {"id": "this:Zen-v0"}),
        ("neuroevo.system.user_code:call_factory", {"reference": "os:mkdir", "path": "called"}),
        ("innocent.py:makedirs", {"name": "called"}),
    ],
)
@pytest.mark.slow
def test_a_file_cannot_choose_what_is_called(env, arguments, train, cli):
    Path("innocent.py").write_text("from os import makedirs\n")
    run = train(out="run")
    policy = rewritten(run.path / "best.safetensors", with_env(env, **arguments))
    config = (run.path / "config.toml").read_text().replace('"Pendulum-v1"', f'"{env}"')
    (run.path / "config.toml").write_text(config)
    for command in (["replay", policy], ["distill", policy], ["resume", "run"]):
        assert "name it yourself with --env" in cli(*command, status=2).err
    cli("train", "Pendulum-v1", "--init", policy, "--generations", 1)
    cli("replay", policy, "--env", "Pendulum-v1", "--episodes", 1)
    assert not Path("called").exists()


def test_a_file_cannot_choose_the_module_either(train, cli):
    own = train(policy="support.nets:small_mlp", generations=1).path
    assert "calling support.nets:small_mlp" in cli("replay", own, "--episodes", 1).err
    policy = rewritten(own / "best.safetensors", lambda h: h["details"].update(policy="os:abort"))
    for command in ("replay", "distill"):
        assert "name it yourself with --policy" in cli(command, policy, status=2).err
    assert "add --policy" in cli("train", "Pendulum-v1", "--init", policy, status=2).err
    assert train(init=policy, policy=small_mlp(3, 1), generations=1).last_row["generation"] == 1


def test_an_env_packages_class_is_still_called(train, cli):
    env = "gymnasium.envs.classic_control.pendulum:PendulumEnv"
    policy = rewritten(train().path / "best.safetensors", with_env(env, g=9.0))
    assert f"calling {env}" in cli("replay", policy, "--episodes", 1).err
