"""Small calls of each of PPO's kernels, whose results must be the same bits on every device."""

import numpy as np
import torch

from neuroevo.algorithms.ppo.gradients import Samples
from neuroevo.algorithms.ppo.networks import Networks
from neuroevo.controllers.network import Network
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.controllers.segment import StochasticPolicy, distribution_defines
from neuroevo.controllers.spaces import build_space
from neuroevo.evaluation.fused.backend import fused_dynamics
from neuroevo.evaluation.fused.collector import FusedCollector
from neuroevo.kernels import ops
from neuroevo.tasks.catalog import open_task
from support.helpers import CPU, key

BOX = build_space({"type": "Box", "shape": [3], "dtype": "float32", "low": -2, "high": 2})
CHOICES = build_space({"type": "MultiDiscrete", "counts": [2, 3], "starts": [0, 0]})


def random_policy(network, device=CPU):
    scaling = torch.tensor(Normalizer.identity(network.inputs).scaling, device=device)
    log_std = torch.linspace(-1, 0, network.outputs).to(device)
    return StochasticPolicy(0.3 * key(1, device=device).normal(network.genes), log_std, scaling)


def network_for(task):
    return Network("mlp", task.info.observations.inputs, task.info.actions.outputs, (5,))


def collect(env, device=CPU):
    """Two segments, in which episodes both terminate and reach their limit."""
    task = open_task(env, {}, None)
    network = network_for(task)
    collector = FusedCollector(fused_dynamics(task), task, network, device, 19, 14)
    policy = random_policy(network, device)
    _, state = collector.collect(policy, {}, 9, key(2, device=device), 1)
    segment, state = collector.collect(policy, state, 9, key(2, device=device), 2)
    counts = torch.zeros(6, 19, dtype=torch.float64, device=device)
    counts = ops.count_episodes(segment.rewards, segment.events, counts, 14)
    rewards = segment.rewards.where(segment.events > 0, 0)
    return [*segment._replace(rewards=rewards), state["states"], state["lengths"], counts]


def explore(actions, device=CPU, worlds=21):
    network = Network("mlp", 4, actions.outputs, (6,))
    samples = torch.zeros(worlds, actions.outputs, device=device)
    log_probabilities = torch.zeros(worlds, device=device)
    chosen = ops.explore(
        "#define NE_VECTORS 1\n" + distribution_defines(actions) + network.kernel_source(False),
        random_policy(network, device),
        torch.tensor(network.action_bounds(actions), device=device),
        key(3, device=device).normal(1, 4).repeat(worlds, 1),
        samples,
        log_probabilities,
        7,
        2,
    )
    return [samples, log_probabilities, chosen]


def random_problem(actions, activation="relu", hidden=(20, 7), device=CPU, size=130):
    """Networks with an unread input and two for the critic, their parameters, and samples."""
    network = Network("mlp", 6, actions.outputs, hidden, activation, unread=(1,))
    networks = Networks(network, actions, 8, (), device)
    draws = key(4, device=device)
    genome = 0.5 * (draws / "genome").normal(network.genes)
    parameters = networks.first_parameters(draws, 0.7, genome)
    samples = (draws / "samples").normal(size, actions.outputs)
    if actions is CHOICES:
        picks = [part == part.max(1, keepdim=True).values for part in samples.split([2, 3], 1)]
        samples = torch.cat(picks, 1).float()
    features = torch.nn.functional.pad((draws / "features").normal(size, 7), (0, 9))
    before, advantages, targets = (draws / "numbers").normal(3, size)
    events = (torch.arange(size, device=device) % 5).clamp(max=2).to(torch.uint8)
    return networks, parameters, Samples(features, samples, before - 2, advantages, targets, events)


def update(actions, device=CPU):
    networks, parameters, samples = random_problem(actions, device=device)
    source = networks.specialization
    rows = torch.arange(3, 120, device=device)
    inputs = (networks.log_std(parameters), networks.mean_limits, rows, samples)
    outputs, values = key(5, device=device).normal(2, len(rows), 16).unbind()
    sums = ops.ppo_loss(source, outputs, values, *inputs, 0.2, 0.01)
    gradient = ops.ppo_gradient(source, parameters, *inputs, networks.workspace_size, 0.2, 0.01)
    critic = ops.critic_values(source, parameters, samples.features, networks.workspace_size)

    moments = parameters.new_zeros(2, networks.size)
    slopes = key(6, device=device).normal(networks.size)
    norms, rates = parameters.new_tensor([[3.0, 0.5], [0.1, 0.01]])
    place = [networks.critic_place.start, networks.critic_place.stop]
    ops.adam(parameters, moments, slopes, norms, rates, place, 1.0, -0.3)

    events = samples.events.view(10, 13)
    advantages = ops.advantages(samples.targets.view(10, 13), events, slopes[:143], 0.9, 0.8)
    columns = torch.arange(0, 14, 2, dtype=torch.int32, device=device)
    features, _ = ops.standardize(samples.features, events, columns, outputs[:2], 2.0)
    return [sums, outputs, values, gradient, critic, parameters, advantages, features]


def restart(device=CPU):
    generators = torch.tensor(np.arange(1, 29).reshape(7, 4), device=device)
    ranges = torch.tensor([[0, 1], [2, 2], [-3, 3]], dtype=torch.float64, device=device)
    states = torch.zeros(7, 3, device=device)
    commands = torch.zeros(7, dtype=torch.uint8, device=device)
    ops.restart(torch.arange(7, device=device) % 2 == 0, ranges, generators, states, commands)
    return [generators, states, commands]
