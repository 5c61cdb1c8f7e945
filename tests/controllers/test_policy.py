import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from neuroevo import UserError
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.runs.formats.container import read_container, write_container
from neuroevo.runs.formats.schema import Stored

ALONE = """
import json, sys
for name in ("torch", "gymnasium", "mujoco", "jax", "ziglang"):
    sys.modules[name] = None
import neuroevo
policy = neuroevo.load("policy.safetensors")
print(json.dumps([policy([0.6, -0.8, step]).tolist() for step in range(5)]))
"""


@pytest.mark.parametrize("kind", ["linear", "mlp", "recurrent", "tree"])
@pytest.mark.slow
def test_the_policy_file_alone_acts_the_same_with_numpy_alone(kind, train, cli):
    run = train(policy=kind, hidden=4)
    Path("empty").mkdir()
    shutil.copy(run.path / "best.safetensors", "empty/policy.safetensors")
    printed = subprocess.run(
        [sys.executable, "-c", ALONE], cwd="empty", capture_output=True, text=True, check=True
    )
    assert json.loads(printed.stdout) == [run.best([0.6, -0.8, step]).tolist() for step in range(5)]
    whole, second_half = (
        json.loads(cli("replay", name, "--json", "--seed", seed, "--episodes", 4 - seed).out)[
            "returns"
        ]
        for name, seed in ((run.path, 0), ("empty/policy.safetensors", 2))
    )
    assert whole[2:] == second_half  # so earlier episodes left nothing behind


def test_a_recurrent_policy_remembers_until_it_is_reset(train):
    policy, x = train(policy="recurrent", hidden=4).best, [0.6, 0.8, 0.0]
    first, second = policy(x), policy(x)
    policy.reset()
    assert first != second and policy(x) == first


def test_bad_observations(train):
    policy = train().best
    with pytest.raises(UserError, match="expected 3 numbers, got 1"):
        policy([1.0])
    assert abs(policy([np.nan, np.inf, 0])) <= 2


def test_the_normalizer_matches_a_direct_computation():
    generator, normalizer = np.random.default_rng(0), Normalizer.identity(3)
    batches = [generator.normal([1e4, 0, 5], [1, 1e-5, 0], (count, 3)) for count in (1, 500, 40)]
    for batch in batches:
        deviations = batch - normalizer.scaling[0]
        normalizer = normalizer.updated(
            len(batch), np.array([deviations.sum(0), (deviations**2).sum(0)])
        )
    everything = np.concatenate(batches)
    np.testing.assert_allclose(
        normalizer.scaling, [everything.mean(0), [*(1 / everything.std(0)[:2]), 1]], rtol=1e-6
    )


def test_damaged_and_foreign_files_get_plain_errors(train, cli):
    path = train(algo="gp").path / "best.safetensors"
    content = path.read_bytes()
    stored = read_container(path, "policy")
    arrays = stored.arrays
    for name, data in {
        "truncated": content[:-9],
        "truncated, damaged or not": b"",
        "checksum": content[:-1] + bytes([content[-1] ^ 1]),
        "not a neuroevo policy": safetensors.numpy.save({"weight": np.zeros(3)}),
    }.items():
        path.write_bytes(data)
        assert name in cli("replay", path, status=2).err
    write_container(path, "policy", Stored(arrays | {"sizes": arrays["sizes"] + 1}, stored.header))
    assert "malformed" in cli("replay", path, status=2).err
    write_container(path, "policy", Stored(arrays, stored.header | {"format_version": 99}))
    assert "upgrade neuroevo" in cli("replay", path, status=2).err
    assert (
        "not a neuroevo policy"
        in cli("replay", path.with_name("checkpoint.safetensors"), status=2).err
    )
