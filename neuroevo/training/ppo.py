"""The learner of --algo ppo: collect a segment, and update. The islands take turns."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from neuroevo.algorithms.base import State, require_fit
from neuroevo.algorithms.ppo.networks import Networks
from neuroevo.algorithms.ppo.settings import ACTION_SPACES, PPOSettings
from neuroevo.algorithms.ppo.sparsity import MOST_INPUTS
from neuroevo.algorithms.ppo.symmetry import Symmetry
from neuroevo.algorithms.ppo.update import PPO, Agent
from neuroevo.controllers.groups import Groups
from neuroevo.controllers.network import Network
from neuroevo.controllers.population import DensePopulation
from neuroevo.controllers.segment import Count
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError
from neuroevo.evaluation.collector import Collector, WorldsState
from neuroevo.evaluation.memory import require_memory
from neuroevo.kernels import ops
from neuroevo.kernels.transfer import download
from neuroevo.runs.formats.schema import prefixed, under
from neuroevo.system import activity
from neuroevo.system.console import say
from neuroevo.tasks.critic_inputs import with_critic_inputs
from neuroevo.tasks.curriculum import seed_offset
from neuroevo.tasks.mirror import task_mirrors
from neuroevo.training.context import RunContext
from neuroevo.training.islands.island import Island
from neuroevo.training.learner import Learner
from neuroevo.training.normalizers import Normalizers
from neuroevo.training.reporting.reports import IslandReport


class IslandState(NamedTuple):
    agent: Agent
    worlds: WorldsState
    counts: Tensor  # float64 [counts, worlds]; see `Count`


class PPOLearner(Learner):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        settings = context.config.algorithm
        controller = context.problem.controller
        assert isinstance(settings, PPOSettings) and isinstance(controller, Network)
        task = context.simulator.task
        _require_action_space(task.info)
        self.task = with_critic_inputs(task) if settings.critic_inputs else task
        self.horizon = task.info.cut_at(context.config.training_horizon).horizon
        observed = self.task.info.observations.inputs
        networks = Networks(
            controller, task.info.actions, observed, settings.critic_hidden, context.device
        )
        self._require_memory(networks)
        if settings.max_inputs and networks.actor[0] > MOST_INPUTS:
            raise UserError(
                f"--max-inputs chooses from at most {MOST_INPUTS:,} inputs, and the policy has "
                f"{networks.actor[0]:,}; name fewer with --inputs"
            )
        start = context.problem.start
        self.first_genome = start.member(context.device).genomes[0] if start else None
        symmetry = self._symmetry(networks) if settings.mirror and not settings.max_inputs else None
        self.ppo = PPO(networks, symmetry, warms_up=start is not None)
        self.collectors: dict[int, Collector] = {}  # by island, for as long as the run lasts
        if context.exchange.layout.sharded:
            say("only one of the ranks that share an island of PPO does its work")

    def _require_memory(self, networks: Networks) -> None:
        config = self.context.config
        held = [config.of_island(index).algorithm for index in self.context.exchange.layout.held]
        largest = max(cast(PPOSettings, each).batch_size for each in held)
        # The segment and its features, a few numbers for each row, and a minibatch on a GPU.
        row = 2 * networks.observed + 2 * networks.network.outputs + 24
        row += 2 * sum(networks.actor + networks.critic) // cast(PPOSettings, held[0]).minibatches
        needed = 4 * (largest * row + networks.size * (64 + 6 * len(held)))
        work = f"{largest:,} steps of {networks.observed:,} observations"
        remedy = "lower --num-envs, --rollout-steps or --hidden"
        require_memory(needed, self.context.device, work, remedy)

    def _symmetry(self, networks: Networks) -> Symmetry | None:
        mirrors = task_mirrors(self.context.simulator.task)
        start = self.context.problem.start
        if mirrors is None:
            return None
        symmetry = Symmetry(networks, *mirrors)
        if start is None:
            return symmetry
        parameters = networks.first_parameters(self.context.key(), 1.0, self.first_genome)
        is_symmetric = torch.equal(
            networks.genome(symmetry.mirrored(parameters)), networks.genome(parameters)
        )
        if is_symmetric and start.details.get("algo") == "ppo":
            return symmetry
        say("the policy of --init is not symmetric, so this run does not use the task's mirror")
        return None

    def start(self, islands: Sequence[Island]) -> None:
        super().start(islands)
        problem = self.context.problem
        normalizer = problem.controller.first_normalizer(problem.start)
        if problem.start:  # whose actions must not change while only the critic learns
            normalizer = normalizer.frozen()
        self.states = []
        for island in islands:
            settings = _settings(island)
            agent = self.ppo.first_agent(
                island.learner_key, settings, normalizer, self.first_genome
            )
            counts = agent.normalizer.new_zeros(len(Count), settings.num_envs)
            self.states.append(IslandState(agent, {}, counts))
            if island.index not in self.collectors:
                self.collectors[island.index] = self.context.simulator.open_collector(
                    self.task, settings.num_envs, self.horizon
                )
        self._note_normalizers()

    def step(self, generation: int) -> list[IslandReport]:
        exchange = self.context.exchange
        reports = []
        for slot in range(len(self.islands) if exchange.is_leader else 0):
            activity.report_share(slot / len(self.islands))
            reports.append(self._step_island(slot, generation))
        if exchange.layout.sharded:
            self._follow_leader()
        self._note_normalizers()
        return reports

    def _follow_leader(self) -> None:
        """Copies the leader's state to the other ranks of its island, so that any can save it."""
        exchange = self.context.exchange
        states = exchange.from_leader(
            [{name: download(each) for name, each in state.items()} for state in self.snapshot()()]
        )
        if not exchange.is_leader:
            self.load([{name: torch.tensor(each) for name, each in one.items()} for one in states])

    def _step_island(self, slot: int, generation: int) -> IslandReport:
        island = self.islands[slot]
        settings = _settings(island)
        collector = self.collectors[island.index]
        collector.seed_offset = seed_offset(island.difficulty)
        before = self.states[slot]
        metrics: dict[str, Tensor] = {}

        def iterate() -> None:
            policy = self.ppo.policy(before.agent)
            segment, worlds = collector.collect(
                policy, before.worlds, settings.rollout_steps, island.learner_key, generation
            )
            counts = ops.count_episodes(
                segment.rewards, segment.events, before.counts, self.horizon
            )
            key = island.learner_key / generation / "minibatches"
            normalizes = self.context.config.normalize
            agent, update_metrics = self.ppo.update(
                before.agent, segment, settings, key, normalizes
            )
            metrics.update(update_metrics, usable=segment.events.any())
            self.states[slot] = IslandState(agent, worlds, counts)

        contact_overflow = collector.until_contacts_fit(iterate)
        report = _report(island.index, self.states[slot].counts, metrics)
        report["contact_overflow"] = contact_overflow
        if self.context.config.pbt_every:
            report["settings"] = {name: getattr(settings, name) for name in settings.PERTURBED}
            report["settings"]["learning_rate"] = report["diagnostics"]["learning_rate"]
        return report

    def _note_normalizers(self) -> None:
        inputs = self.context.problem.controller.inputs
        agents = [state.agent for state in self.states]
        if agents:
            self.normalizers = Normalizers(
                torch.stack([agent.normalizer[:, :inputs] for agent in agents]),
                torch.stack([agent.observation_scaling[:, :inputs] for agent in agents]),
            )

    def candidates(self) -> Groups:
        genomes = [
            self.ppo.genome(state.agent, _settings(island))
            for state, island in zip(self.states, self.islands, strict=True)
        ]
        return Groups.singles(DensePopulation(torch.stack(genomes)))

    def snapshot(self) -> Callable[[], list[State]]:
        """Copies nothing, since an update works on copies of the parameters and of Adam's state."""
        states = list(self.states)
        return lambda: [
            agent._asdict() | prefixed("worlds/", worlds | {"counts": counts})
            for agent, worlds, counts in states
        ]

    @staticmethod
    def has_saved(state: State) -> bool:
        """Returns whether an island's state is one of PPO's snapshots."""
        return state.keys() >= set(Agent._fields)

    def load(self, states: Sequence[State]) -> None:
        for slot, saved in enumerate(states):
            agent, _, counts = self.states[slot]
            worlds = under("worlds/", saved)
            if "counts" in worlds and worlds["counts"].shape == counts.shape:
                counts = worlds["counts"].to(counts.device)
            worlds.pop("counts", None)
            self.states[slot] = IslandState(
                Agent(**require_fit(saved, agent._asdict())), worlds, counts
            )
        self._note_normalizers()

    def inherit(self, slot: int, island: Island, leaders: State) -> None:
        """Takes the leader's agent. The island's worlds go on with their episodes."""
        state = self.states[slot]
        self.states[slot] = state._replace(
            agent=Agent(**require_fit(leaders, state.agent._asdict()))
        )
        self.islands[slot] = island
        self._note_normalizers()

    def keep(self, slots: Sequence[int]) -> None:
        self.islands = [self.islands[slot] for slot in slots]
        self.states = [self.states[slot] for slot in slots]
        self._note_normalizers()


def _settings(island: Island) -> PPOSettings:
    return cast(PPOSettings, island.settings.algorithm)


def _require_action_space(task: TaskInfo) -> None:
    kind = task.action_space["type"]
    if kind not in ACTION_SPACES:
        raise UserError(
            f"--algo ppo acts in a Box, Discrete or MultiDiscrete, and {task.env} has a {kind}; "
            "use an evolution strategy, or a wrapper that flattens the actions"
        )


def _report(island: int, counts: Tensor, metrics: dict[str, Tensor]) -> IslandReport:
    """Reports each world's last whole episode, or until there is one, the episodes so far.

    This is a generation's only wait for the device.
    """
    values = download(torch.cat([counts.flatten(), torch.stack(list(metrics.values())).double()]))
    rows = values[: counts.numel()].reshape(counts.shape)
    diagnostics = dict(zip(metrics, values[counts.numel() :].tolist(), strict=True))
    has_ended = rows[Count.LAST_LENGTH] > 0
    returns, lengths = rows[[Count.RETURN, Count.LENGTH]]
    if has_ended.any():
        returns, lengths = rows[[Count.LAST_RETURN, Count.LAST_LENGTH]][:, has_ended]
    failed = int(rows[Count.FAILURES].sum())
    worked = diagnostics.pop("usable") or not failed
    diagnostics |= {"episode_length": float(lengths.mean()), "return_std": float(returns.std())}
    return IslandReport(
        island=island,
        env_steps=int(rows[Count.STEPS].sum()),
        failed=failed,
        return_mean=float(returns.mean()) if worked else None,
        return_max=float(returns.max()) if worked else None,
        return_min=float(returns.min()) if worked else None,
        diagnostics={name: each for name, each in diagnostics.items() if math.isfinite(each)},
    )
