"""--activation, from the setting to the kernels and the policy file."""

import gymnasium
import numpy as np
import pytest
import torch

import neuroevo
from neuroevo.controllers.activations import ACTIVATIONS
from neuroevo.errors import UserError
from neuroevo.runs.formats.container import write_container
from neuroevo.settings.resolve import combine, new_config
from support.helpers import key

STEPS = 10


def evaluator_with(activation, **settings):
    settings = {"policy": "mlp", "hidden": [8, 5], "max_episode_steps": STEPS} | settings
    return neuroevo.Evaluator("Pendulum-v1", activation=activation, **settings)


def return_in_gymnasium(policy):
    env = gymnasium.make("Pendulum-v1")
    observation, _ = env.reset(seed=0)
    total = 0
    for _ in range(STEPS):
        observation, reward, *_ = env.step(policy(observation))
        total += reward
    return total


def test_a_relu_policy_computes_what_torch_does():
    with evaluator_with("relu") as evaluator:
        policy = evaluator.policy(key(1).normal(evaluator.parameters))
    inputs = key(2).normal(50, 3)
    x = inputs
    for layer in map(torch.from_numpy, policy.layers):
        total = x @ layer[:-1] + layer[-1]
        x = torch.relu(total)
    outputs = policy.outputs(inputs.numpy())
    assert outputs.dtype == np.float32
    np.testing.assert_allclose(outputs, 2 * total, rtol=1e-5, atol=1e-5)  # 2 is the largest torque


@pytest.mark.parametrize(
    ("sim", "kind"),
    [("fused", "mlp"), pytest.param("gymnasium", "recurrent", marks=pytest.mark.slow)],
)
def test_the_kernels_play_relu_as_the_saved_policy_does(sim, kind):
    with evaluator_with("relu", sim=sim, policy=kind, threads=1) as evaluator:
        members = 0.3 * key(1).normal(4, evaluator.parameters)
        members[3, 0] = torch.nan
        returns = evaluator(members).returns[:, 0]
        files = [
            evaluator.policy(members[index]).save(f"{index}.safetensors") for index in range(3)
        ]
    expected = [return_in_gymnasium(neuroevo.load(file)) for file in files]
    np.testing.assert_allclose(returns[:3], expected, rtol=1e-5)
    assert not returns[3].isfinite()  # relu does not hide a NaN


@pytest.mark.slow
@pytest.mark.parametrize("sim", ["fused", "gymnasium"])
def test_the_kernels_forget_an_overflow_as_the_policy_does(sim):
    with evaluator_with("relu", sim=sim, policy="recurrent", threads=1) as evaluator:
        genome = torch.zeros(evaluator.parameters)
        first, second, last = evaluator.policy(genome).controller.layers(genome)
        first[-1, 0] = 1
        first[3, 0] = 1e16  # the first neuron is 1, 1e16 and then 1e32
        second[0, 0] = 1e-16
        last[0, 0] = 0.5
        played = evaluator(genome[None]).returns.item()
        policy = evaluator.policy(genome)
    assert [policy([1, 0, 0]).item() for _ in range(6)] == pytest.approx([0, 1, 2] * 2, abs=1e-6)
    policy.reset()
    assert played == pytest.approx(return_in_gymnasium(policy), rel=1e-5)


@pytest.mark.parametrize(("activation", "variance"), [("tanh", 1), ("relu", 2)])
def test_a_new_layer_has_its_activations_scale(activation, variance):
    with evaluator_with(activation, hidden=[100, 100]) as evaluator:
        weights = evaluator.policy(evaluator.initial()).layers[1][:-1]
    assert 100 * weights.var() == pytest.approx(variance, rel=0.05)


def test_init_brings_its_activation_and_refuses_another(train):
    first = train(policy="mlp", hidden=[8, 5], activation="relu", generations=1)
    second = train(init=first, generations=1)
    assert neuroevo.load(second.path).controller.activation == "relu"
    with pytest.raises(UserError, match="needs --activation relu"):
        train(init=first, activation="tanh")


def test_a_file_without_an_activation_means_tanh_and_an_unknown_one_is_refused(tmp_path):
    stored = neuroevo.load("pendulum").stored()
    assert "activation" not in stored.header["controller"]
    assert neuroevo.load("pendulum").activation is ACTIVATIONS["tanh"]
    stored.header["controller"]["activation"] = "swish"
    write_container(tmp_path / "later.safetensors", "policy", stored)
    with pytest.raises(UserError, match="unknown activation 'swish'"):
        neuroevo.load("later.safetensors")


@pytest.mark.parametrize("policy", ["linear", "tree", "support.nets:small_mlp"])
def test_a_policy_without_hidden_layers_warns_of_an_activation(policy, capsys):
    new_config({"env": "Pendulum-v1", "policy": policy, "activation": "relu"}, {}, dict)
    assert "--activation has no effect" in capsys.readouterr().err


def test_an_activation_turns_a_linear_preset_into_an_mlp(capsys):
    config = combine({"policy": "linear"}, {}, {"env": "Hopper-v5", "activation": "relu"})
    assert config.policy == "mlp"
    assert not capsys.readouterr().err
