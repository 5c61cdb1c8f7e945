"""PPO's kernels against torch's autograd, optimizer and distributions."""

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal

from neuroevo.algorithms.ppo.gradients import LossGradient, estimate_values
from neuroevo.algorithms.ppo.settings import PPOSettings
from neuroevo.algorithms.ppo.update import STATISTICS, _shuffled_rows
from neuroevo.controllers.network import Network
from neuroevo.controllers.segment import Count
from neuroevo.kernels import cpu, ops
from neuroevo.kernels.status import Event
from support.helpers import key
from support.ppo_workloads import BOX, CHOICES, explore, random_policy, random_problem

IDLED, STEPPED, TERMINATED, BROKE = Event


def forward(layers, widths, x, activation):
    for depth, (layer, width) in enumerate(zip(layers, widths[1:], strict=True)):
        x = x[:, : len(layer) - 1] @ layer[:-1, :width] + layer[-1, :width]
        x = getattr(torch, activation)(x) if depth < len(layers) - 1 else x
    return x


def loss_gradient(networks, parameters, samples, rows, settings):
    gradient = LossGradient(networks, parameters, samples, settings)
    gradient.compute(rows)
    return gradient.result


def reference_loss(networks, parameters, samples, rows, settings):
    features, taken, before, advantages, targets, events = (each[rows].cpu() for each in samples)
    activation = networks.network.activation
    features = features.double()
    outputs = forward(networks.actor_layers(parameters), networks.actor, features, activation)
    values = forward(networks.critic_layers(parameters), networks.critic, features, activation)
    if networks.is_gaussian:
        normal = Normal(outputs, networks.log_std(parameters).exp())
        now = (normal.log_prob(taken) + 0.5 * np.log(2 * np.pi)).sum(1)
        entropy = normal.entropy().sum(1)
        excess = (outputs.abs() - 1.1).clamp(min=0).square().sum(1)
    else:
        parts = [Categorical(logits=logits) for logits in outputs.split([2, 3], 1)]
        picks = [each.argmax(1) for each in taken.split([2, 3], 1)]
        now = sum(part.log_prob(pick) for part, pick in zip(parts, picks, strict=True))
        entropy = sum(part.entropy() for part in parts)
        excess = 0
    ratio = (now - before).exp()
    clipped = ratio.clamp(1 - settings.clip_range, 1 + settings.clip_range)
    terms = {
        "policy_loss": -torch.minimum(ratio * advantages, clipped * advantages),
        "value_loss": (values[:, 0] - targets).square(),
        "entropy": entropy,
        "kl": ratio - 1 - ratio.log(),
        "clip_fraction": (ratio != clipped).double(),
    }
    loss = terms["policy_loss"] + terms["value_loss"] - settings.entropy_coef * entropy
    weights = (events != IDLED) / len(rows)
    means = {name: float(term.detach() @ weights.double()) for name, term in terms.items()}
    return (loss + 1e-3 * excess) @ weights.double(), means, values[:, 0]


@pytest.mark.parametrize(
    ("actions", "activation", "hidden"),
    [(BOX, "relu", (20, 7)), (CHOICES, "tanh", (80,)), (BOX, "tanh", ())],
)
@pytest.mark.slow
def test_the_gradient_is_autograds(actions, activation, hidden, device):
    networks, parameters, samples = random_problem(actions, activation, hidden, device)
    rows = torch.arange(3, 120, device=device)
    settings = PPOSettings(entropy_coef=0.03)
    exact = parameters.cpu().double().requires_grad_()
    loss, means, values = reference_loss(networks, exact, samples, rows, settings)
    loss.backward()

    gradient = loss_gradient(networks, parameters, samples, rows, settings).cpu().double()
    torch.testing.assert_close(gradient[: networks.size], exact.grad, rtol=1e-3, atol=1e-5)
    found = {name: float(gradient[networks.size + at]) for name, at in STATISTICS.items()}
    assert found == pytest.approx(means, rel=1e-3) and 0 < means["clip_fraction"] < 0.8
    estimated = estimate_values(networks, parameters, samples.features)[rows].cpu().double()
    torch.testing.assert_close(estimated, values.detach(), rtol=1e-4, atol=1e-5)


def test_the_gradient_has_the_same_bits_on_any_threads():
    networks, parameters, samples = random_problem(BOX, size=9000)
    gradients = []
    for threads in (1, 3):
        with cpu.using_threads(threads):
            rows = torch.arange(9000)
            gradients.append(loss_gradient(networks, parameters, samples, rows, PPOSettings()))
    assert torch.equal(*gradients)


def test_adam_is_torchs_with_each_network_clipped_apart():
    parameters = key(0).normal(64)
    moments = torch.zeros(2, 64)
    expected = [part.clone().requires_grad_() for part in parameters.split([16, 32, 16])]
    rates = (0.01, 0.03, 0.01)
    groups = [{"params": [part], "lr": rate} for part, rate in zip(expected, rates, strict=True)]
    optimizer = torch.optim.Adam(groups)
    for step in (1, 2, 3):
        gradient = step * key(step).normal(64)
        actor, critic, log_std = gradient.split([16, 32, 16])
        norms = torch.stack([actor.norm(), critic.norm()])
        corrected = torch.tensor(rates[:2]) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        ops.adam(parameters, moments, gradient, norms, corrected, [16, 48], 6, 9)
        scales = (6 / norms).clamp(max=1)[[0, 1, 0]]
        for part, slope, scale in zip(expected, (actor, critic, log_std), scales, strict=True):
            part.grad = slope * scale
        optimizer.step()
    torch.testing.assert_close(parameters, torch.cat(expected).detach())

    before = parameters.clone()
    norms = torch.tensor([torch.nan, 1])
    ops.adam(parameters, moments, gradient, norms, torch.ones(2), [16, 48], 6, 9)
    assert (parameters != before).tolist() == [False] * 16 + [True] * 32 + [False] * 16


def test_a_time_limit_bootstraps_and_a_termination_does_not():
    events = torch.tensor([[STEPPED, TERMINATED, STEPPED, IDLED, STEPPED]], dtype=torch.uint8).T
    rewards = torch.tensor([[1.0, 2, 3, torch.nan, 5]]).T
    values = torch.tensor([[10.0, 20, 30, 40, 50, 60]]).T
    found = ops.advantages(rewards, events, values, 0.5, 0.25)
    first = 1 + 0.5 * 20 - 10 + 0.5 * 0.25 * (2 - 20)
    assert found[:, 0].tolist() == [first, 2 - 20, 3 + 0.5 * 40 - 30, 0, 5 + 0.5 * 60 - 50]


def test_a_broken_episode_is_counted_and_taken_out():
    row = [STEPPED, TERMINATED, STEPPED, STEPPED, BROKE, STEPPED]
    events = torch.tensor([row], dtype=torch.uint8).T
    rewards = torch.tensor([[1.0, 2, 1e30, 1e38, torch.nan, 5]]).T
    counts = ops.count_episodes(rewards, events, torch.zeros(len(Count), 1).double(), 9)
    assert events[:, 0].tolist() == [STEPPED, TERMINATED, IDLED, IDLED, IDLED, STEPPED]
    assert counts[:, 0].tolist() == [5, 1, 3, 2, 6, 1]


def test_each_pass_takes_every_row_once():
    minibatches = list(_shuffled_rows(90, key(0), PPOSettings(epochs=3, minibatches=4)))
    passes = [torch.cat(minibatches[first : first + 4]).tolist() for first in (0, 4, 8)]
    assert all(sorted(rows) == list(range(90)) for rows in passes) and passes[0] != passes[1]


def outputs_of(actions):
    network = Network("mlp", 4, actions.outputs, (6,))
    policy = random_policy(network)
    widths = network.widths
    return forward(network.layers(policy.genome), widths, key(3).normal(1, 4), "tanh")[0], policy


def test_gaussian_samples_follow_the_policy():
    samples, log_probabilities, actions = explore(BOX, worlds=40_000)
    means, policy = outputs_of(BOX)
    noise = (samples - means) / policy.log_std.exp()
    torch.testing.assert_close(noise.mean(0), torch.zeros(3), rtol=0, atol=0.02)
    torch.testing.assert_close(noise.T.cov(), torch.eye(3), rtol=0, atol=0.03)
    expected = (-0.5 * noise**2 - policy.log_std).sum(1)
    torch.testing.assert_close(log_probabilities, expected, rtol=1e-4, atol=1e-4)
    assert torch.equal(actions, (2 * samples).clamp(-2, 2))


def test_choices_follow_the_policy():
    samples, log_probabilities, _ = explore(CHOICES, worlds=40_000)
    logits, _ = outputs_of(CHOICES)
    probabilities = torch.cat([part.softmax(0) for part in logits.split([2, 3])])
    assert (samples[:, :2].sum(1) == 1).all() and (samples[:, 2:].sum(1) == 1).all()
    torch.testing.assert_close(samples.mean(0), probabilities, rtol=0, atol=0.01)
    torch.testing.assert_close(log_probabilities, samples @ probabilities.log())
