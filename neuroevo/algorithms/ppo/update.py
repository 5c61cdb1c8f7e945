"""PPO's update (Schulman et al., 2017). It replaces its state, and waits only to prune."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.ppo.gradients import LossGradient, Samples, estimate_values
from neuroevo.algorithms.ppo.networks import Networks
from neuroevo.algorithms.ppo.settings import PPOSettings
from neuroevo.algorithms.ppo.sparsity import pruned, unpruned, with_largest_weights
from neuroevo.algorithms.ppo.symmetry import Symmetry
from neuroevo.controllers.normalizer import INPUT_CLIP, Normalizer
from neuroevo.controllers.segment import Segment, StochasticPolicy
from neuroevo.kernels import ops
from neuroevo.kernels.launch import prepared
from neuroevo.kernels.ops.ppo import PADDING
from neuroevo.kernels.random import Key
from neuroevo.kernels.status import Event, Total
from neuroevo.kernels.transfer import upload

# The statistics that follow a gradient, by their places; see cuda/ppo/loss.h.
STATISTICS = {"policy_loss": 0, "kl": 1, "clip_fraction": 2, "entropy": 3, "value_loss": 16}
RATES = (1e-6, 5e-3)  # within which the learning rate adapts
VALUE_MEMORY = 0.95  # the share of the returns' mean and variance that a generation keeps
WARM_UP = 10  # generations in which only the critic learns, after --init


class Agent(NamedTuple):
    """All that one island has learned. These names are in checkpoints."""

    parameters: Tensor  # float32 [size]; see `Networks`
    moments: Tensor  # float32 [2, size]: Adam's
    progress: Tensor  # int64 [2] on the host: the generations so far, and Adam's steps
    learning_rate: Tensor  # float32 []
    normalizer: Tensor  # float64 [3, observed]; see `Normalizer.state`
    observation_scaling: Tensor  # float32 [2, observed]
    return_moments: Tensor  # float32 [3]: a running weight, and the returns' mean and variance


def _shuffled_rows(size: int, key: Key, settings: PPOSettings) -> Iterator[Tensor]:
    """Yields the minibatches. A pass takes the rows a random stride apart, to spare a sort."""
    rows = torch.arange(size, device=key.device)
    for epoch in range(settings.epochs):
        offset, stride = divmod(int(key / epoch) % size**2, size)
        while math.gcd(stride, size) != 1:
            stride += 1
        yield from ((rows * stride).add_(offset) % size).tensor_split(settings.minibatches)


class PPO:
    def __init__(self, networks: Networks, symmetry: Symmetry | None, warms_up: bool) -> None:
        self.networks = networks
        self.symmetry = symmetry
        self.warms_up = warms_up
        self.columns = upload(np.array(networks.columns, np.int32), networks.device)

    def first_agent(
        self, key: Key, settings: PPOSettings, normalizer: Normalizer, genome: Tensor | None
    ) -> Agent:
        networks = self.networks
        parameters = networks.first_parameters(key, settings.sigma, genome)
        if self.symmetry:  # one weight of each pair is copied, since a mean would be too small
            is_copy = self.symmetry.partners < torch.arange(networks.size, device=key.device)
            parameters = self.symmetry.mirrored(parameters).where(is_copy, parameters)
            self.symmetry.symmetrize(parameters)
        critics_own = np.zeros((3, networks.observed - networks.network.inputs))
        normalizer = Normalizer(np.hstack([normalizer.state, critics_own]))
        return Agent(
            parameters=parameters,
            moments=parameters.new_zeros(2, networks.size),
            progress=torch.zeros(2, dtype=torch.int64),
            learning_rate=parameters.new_full((), settings.learning_rate),
            normalizer=upload(normalizer.state, key.device),
            observation_scaling=upload(normalizer.scaling, key.device),
            return_moments=parameters.new_zeros(3),
        )

    def policy(self, agent: Agent) -> StochasticPolicy:
        networks = self.networks
        scaling = agent.observation_scaling[:, : networks.network.inputs].contiguous()
        return StochasticPolicy(
            networks.genome(agent.parameters), networks.log_std(agent.parameters), scaling
        )

    def genome(self, agent: Agent, settings: PPOSettings) -> Tensor:
        """Returns the actor as a network. Until pruning ends, that has only its largest weights."""
        parameters = agent.parameters
        if settings.max_inputs:
            parameters = with_largest_weights(self.networks, parameters, settings.max_inputs)
        return self.networks.genome(parameters)

    def update(
        self, agent: Agent, segment: Segment, settings: PPOSettings, key: Key, normalizes: bool
    ) -> tuple[Agent, dict[str, Tensor]]:
        """Returns the agent after learning from a segment, and the metrics of that."""
        counts = (segment.events != Event.IDLED).float()
        count = counts.sum()
        features, moments = self._features(agent, segment)
        agent, samples, explained = self._estimate(agent, segment, features, counts, settings)
        agent, statistics = self._descend(agent, samples, settings, key)
        if settings.max_inputs:
            agent = self._prune(agent, features, settings)
        statistics = statistics * (counts.numel() / count.clamp(min=1))
        metrics = {name: statistics[place] for name, place in STATISTICS.items()}
        metrics |= {"explained_variance": explained, "learning_rate": agent.learning_rate}
        if self.networks.is_gaussian:
            metrics["sigma"] = self.networks.log_std(agent.parameters).exp().mean()
        agent = self._adapt_rate(agent, metrics["kl"], settings)
        return self._normalize(agent, moments, count) if normalizes else agent, metrics

    def _features(self, agent: Agent, segment: Segment) -> tuple[Tensor, Tensor]:
        """Scales the observations as the policy did when it collected them."""
        scaling = agent.observation_scaling.index_select(1, self.columns)
        scaling = torch.nn.functional.pad(scaling, (0, -len(self.columns) % PADDING))
        observations = segment.observations.flatten(0, 1)
        return ops.standardize(observations, segment.events, self.columns, scaling, INPUT_CLIP)

    def _estimate(
        self,
        agent: Agent,
        segment: Segment,
        features: Tensor,
        counts: Tensor,
        settings: PPOSettings,
    ) -> tuple[Agent, Samples, Tensor]:
        """Estimates advantages and returns, and normalizes both. Adds the explained variance."""
        weight, mean, variance = agent.return_moments
        outputs = estimate_values(self.networks, agent.parameters, features)
        values = torch.addcmul(mean, outputs, variance.sqrt()).view(-1, counts.shape[1])
        advantages = ops.advantages(
            segment.rewards, segment.events, values, settings.gamma, settings.gae_lambda
        )
        both = torch.stack([advantages, advantages + values[:-1]]).flatten(1)
        shares = counts.flatten() / counts.sum().clamp(min=1)
        means = (both * shares).sum(1)
        variances = ((both - means[:, None]).square() * shares).sum(1)

        weight = VALUE_MEMORY * weight + 1
        shift = means[1] - mean
        variance = (
            torch.lerp(variance, variances[1], 1 / weight) + shift**2 * (weight - 1) / weight**2
        )
        mean = mean + shift / weight
        samples = Samples(
            features,
            segment.samples,
            segment.log_probabilities,
            advantages=(both[0] - means[0]) / (variances[0].sqrt() + 1e-12),
            targets=(both[1] - mean) / (variance.sqrt() + 1e-12),
            events=segment.events,
        )
        moments = torch.stack([weight, mean, variance])
        moments = moments.where(moments.isfinite().all(), agent.return_moments)
        return agent._replace(return_moments=moments), samples, 1 - variances[0] / variances[1]

    def _is_warming_up(self, agent: Agent) -> bool:
        return self.warms_up and int(agent.progress[0]) <= WARM_UP

    def _descend(
        self, agent: Agent, samples: Samples, settings: PPOSettings, key: Key
    ) -> tuple[Agent, Tensor]:
        """Takes every step of Adam. The statistics are the means over the last pass."""
        networks = self.networks
        generations, steps = agent.progress.tolist()
        progress = torch.tensor([generations + 1, steps + settings.epochs * settings.minibatches])
        agent = agent._replace(
            parameters=agent.parameters.clone(), moments=agent.moments.clone(), progress=progress
        )
        if not settings.target_kl:
            rate = settings.learning_rate * settings.annealing(generations)
            agent = agent._replace(learning_rate=torch.full_like(agent.learning_rate, rate))
        numbers = np.arange(steps, int(progress[1])) + 1.0
        corrections = np.sqrt(1 - 0.999**numbers) / (1 - 0.9**numbers)
        factors = np.outer(corrections, [not self._is_warming_up(agent), 1]).astype(np.float32)
        schedule = upload(factors, networks.device) * agent.learning_rate

        gradient = LossGradient(networks, agent.parameters, samples, settings)
        slopes, latest = gradient.result[: networks.size], gradient.result[networks.size :]
        critic = networks.critic_place
        norms, rates = slopes.new_empty(2, 2)
        parts = list(zip((slopes[: critic.start], slopes[critic]), norms, strict=True))
        _, take_step = prepared(
            ops.adam,
            agent.parameters,
            agent.moments,
            slopes,
            norms,
            rates,
            [critic.start, critic.stop],
            settings.max_grad_norm,
            math.log(settings.sigma),
        )
        statistics = torch.zeros_like(latest)
        mask = unpruned(networks, agent.parameters) if settings.max_inputs else None
        for step, rows in enumerate(_shuffled_rows(samples.events.numel(), key, settings)):
            gradient.compute(rows)
            if step >= len(numbers) - settings.minibatches:
                statistics += latest
            if self.symmetry:
                self.symmetry.symmetrize(slopes)
            if mask is not None:
                slopes *= mask
            for part, norm in parts:
                torch.linalg.vector_norm(part, out=norm)
            rates.copy_(schedule[step])
            take_step()
        return agent, statistics / settings.minibatches

    def _prune(self, agent: Agent, features: Tensor, settings: PPOSettings) -> Agent:
        inputs = self.networks.actor[0]
        generation = int(agent.progress[0])
        limit = settings.input_limit(inputs, generation)
        if limit == settings.input_limit(inputs, generation - 1):
            return agent
        parameters = pruned(self.networks, agent.parameters, features, limit)
        moments = agent.moments * unpruned(self.networks, parameters)
        return agent._replace(parameters=parameters, moments=moments)

    def _adapt_rate(self, agent: Agent, kl: Tensor, settings: PPOSettings) -> Agent:
        """Moves the learning rate a step toward the one that would have met the target KL."""
        if not settings.target_kl or self._is_warming_up(agent):
            return agent
        target = settings.target_kl * settings.annealing(int(agent.progress[0]))
        factor = (target / kl.nan_to_num(math.inf).clamp(min=1e-12)).sqrt().sqrt().clamp(0.5, 1.2)
        return agent._replace(learning_rate=(agent.learning_rate * factor).clamp(*RATES))

    def _normalize(self, agent: Agent, moments: Tensor, count: Tensor) -> Agent:
        if self.symmetry:
            self.symmetry.symmetrize_moments(moments)
        totals = moments.new_zeros(len(Total) + 2 * self.networks.observed)
        totals[Total.WORKED_STEPS] = count * moments.isfinite().all()
        by_observation = totals[len(Total) :].view(2, -1)
        by_observation.index_add_(1, self.columns, moments[:, : len(self.columns)])
        (state,), (scaling,) = ops.normalize(
            agent.normalizer[None], agent.observation_scaling[None], totals[None]
        )
        return agent._replace(normalizer=state, observation_scaling=scaling)
