"""Users' own torch modules as controllers."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import neuroevo
from neuroevo import UserError
from support.helpers import ROOT, TOYS, outcome

POINT_MASS = f"{ROOT}/envs/point_mass.py:PointMass"
FACTORY = """
from torch import nn

def make_net(inputs, outputs):
    hidden = [nn.Linear(inputs, 6), nn.BatchNorm1d(6), nn.ReLU(), nn.Dropout()]
    return nn.Sequential(*hidden, nn.Linear(6, outputs))
"""


class Gated(nn.Module):
    """Branches on its input, which torch.vmap cannot follow."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 2)
        self.frozen = nn.Parameter(torch.rand(2), requires_grad=False)

    def forward(self, x):
        return self.layer(x) * self.frozen if x.abs().max() < 100 else x[:, :2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "given", "sim", "steps", "enough"),
    [
        (POINT_MASS, "auto", "torch", 100, -40),
        ("CartPole-v1", "auto", "fused", 150, 40),
        ("CartPole-v1", "gymnasium", "gymnasium", 150, 40),
    ],
)
def test_a_named_factory_trains_resumes_and_replays(env, given, sim, steps, enough, cli):
    Path("nets.py").write_text(FACTORY)
    small = f"--population 24 --episodes 2 --eval-episodes 5 --max-episode-steps {steps}"
    search = "--policy nets.py:make_net --sigma 0.5 --max-speed 1 --generations 5"
    err = cli("train", env, "--sim", given, *small.split(), *search.split(), "--out", "run").err
    assert f"simulator {sim}" in err
    assert "so this runs on" not in err
    cli("resume", "run", "--generations", 20)
    assert json.loads(cli("replay", "run", "--json").out)["mean"] > enough
    with pytest.raises(UserError, match=r"neuroevo.load\(policy, module\)"):
        neuroevo.load("run")(np.zeros(4))


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("sim", ["fused", "mujoco", "gymnasium"])
@pytest.mark.slow
def test_a_module_is_evolved_from_its_weights_and_loaded_back(sim, normalize, train):
    module = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 1))
    before = torch.nn.utils.parameters_to_vector(module.parameters()).detach().clone()
    settings = {
        "sim": sim,
        "sigma": 1e-3,
        "max_speed": 1e-3,
        "algo": "pgpe",
        "generations": 2,
        "population": 4,
        "normalize": normalize or None,
    }
    # This task's reward tells members apart.
    run = train("InvertedDoublePendulum-v5", policy=nn.Linear(9, 1), **settings)
    assert (run.best.normalizer[1] != 1).any() == normalize

    run = train("InvertedPendulum-v5", policy=module, **settings)
    # The user's module is untouched.
    assert torch.equal(torch.nn.utils.parameters_to_vector(module.parameters()), before)
    fresh = nn.Sequential(nn.Linear(4, 3), nn.Tanh(), nn.Linear(3, 1))
    policy = neuroevo.load(run.path, fresh)
    x = np.float32([0.1, 0.2, -0.3, 0.4])
    assert (torch.nn.utils.parameters_to_vector(fresh.parameters()) - before).abs().max() < 0.01
    assert policy(x) == run.best(x)
    assert (policy(x) == fresh(torch.from_numpy(x)).item()) != normalize


@pytest.mark.slow
def test_every_simulator_scores_a_module_alike(train):
    settings = {"policy": nn.Linear(9, 1), "normalize": True, "population": 4}

    def mean_returns(sim):
        run = train("InvertedDoublePendulum-v5", sim=sim, **settings)
        return [row["return_mean"] for row in run.history]

    expected = mean_returns("gymnasium")
    for sim in ("fused", "mujoco"):
        np.testing.assert_allclose(mean_returns(sim), expected, rtol=1e-3, err_msg=sim)


def test_a_module_that_vmap_cannot_batch_runs_member_by_member(train, cli, capfd):
    module = Gated()
    settings = {"population": 4, "max_episode_steps": 5}
    straight = train(POINT_MASS, policy=module, **settings)
    assert capfd.readouterr().err.count("one by one") == 1
    half = train(POINT_MASS, policy=module, generations=2, **settings)
    assert "--policy" in cli("resume", half.path, status=2).err
    assert outcome(neuroevo.resume(half.path, policy=module, generations=4)) == outcome(straight)
    assert torch.equal(neuroevo.load(straight.path, Gated()).module.frozen, module.frozen)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(5, 1), r"observations \[batch, 2\]"),
        (nn.Linear(2, 3), r"\[batch, 1\]"),
        (nn.AvgPool1d(2), "no trainable"),
        (len, "torch.nn.Module"),
    ],
)
def test_a_module_that_does_not_fit_is_refused(module, message, train):
    with pytest.raises(UserError, match=message):
        train(f"{TOYS}:Toy-v0", policy=module)


def test_init_brings_a_modules_normalizer_and_buffers_and_a_resume_keeps_them(train):
    teacher = train(POINT_MASS, policy=Gated(), normalize=True, max_episode_steps=5)
    module = Gated()
    settings = {"init": teacher.path, "max_episode_steps": 5, "population": 2}
    straight = train(POINT_MASS, policy=module, **settings)
    half = train(POINT_MASS, policy=module, generations=2, **settings)
    assert outcome(neuroevo.resume(half.path, policy=module, generations=4)) == outcome(straight)
    assert straight.best.details["normalize"]
    assert torch.equal(straight.best.module.frozen, teacher.best.module.frozen)
