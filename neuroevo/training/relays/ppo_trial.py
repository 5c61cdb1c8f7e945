"""--try-ppo: evolution, then PPO from new weights, then whichever got further."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from neuroevo.algorithms.base import State
from neuroevo.algorithms.ppo.settings import PPOSettings
from neuroevo.runs.formats.schema import prefixed, under
from neuroevo.system.console import printable, say, warn
from neuroevo.training.context import RunContext
from neuroevo.training.islands.island import Island
from neuroevo.training.learner import Learner
from neuroevo.training.ppo import PPOLearner
from neuroevo.training.relays.relay import Relay
from neuroevo.training.reporting.reports import IslandReport

# Evolution hands over to PPO after this many generations, or env steps for each of its worlds.
TRIAL_GENERATIONS = 100
TRIAL_STEPS = 40_000
# PPO gets this share of evolution's env steps, since its updates take time too.
STEP_SHARE = 1 / 2
CHEAP_STEP_SHARE = 1 / 8
# A symmetric policy cannot find a gait that favors one leg.
TRIAL_SETTINGS = PPOSettings(
    epochs=4, entropy_coef=0.005, sigma=0.5, critic_hidden=(64, 64), mirror=False
)
USUAL_HORIZON = 1000  # a task's limit may be far above its episodes' lengths


class Phase(enum.IntEnum):
    EVOLVING = 0
    TRYING_PPO = 1
    PPO_WON = 2
    EVOLUTION_WON = 3


class _Trial(NamedTuple):
    """How far a `PPOTrial` has got. A checkpoint holds these numbers in this order."""

    phase: int = Phase.EVOLVING
    evolution_steps: int = 0  # env steps before the trial
    began_after: int = 0  # a generation
    ppo_iterations: int = 0

    @property
    def runs_ppo(self) -> bool:
        return self.phase in (Phase.TRYING_PPO, Phase.PPO_WON)


class PPOTrial(Relay):
    """Gives PPO as many generations as evolution has had, on a run of one island."""

    def __init__(self, evolution: Learner) -> None:
        config = evolution.context.config
        self.worlds = config.algorithm.worlds(config.episodes)
        envs = max(self.worlds // 2, PPOSettings.num_envs)
        self.settings = replace(TRIAL_SETTINGS, num_envs=envs)
        super().__init__(evolution, "ppo", self.settings)

    @property
    def iterations(self) -> int:
        """PPO's iterations in a generation, which take a share of evolution's env steps.

        Once PPO has won, the share is of what evolution would take if no episode ended early.
        """
        steps = self.trial.evolution_steps / self.trial.began_after
        if self.trial.phase == Phase.PPO_WON:
            horizon = self.context.problem.task.cut_at(self.context.config.training_horizon).horizon
            steps = max(steps, self.worlds * min(horizon, USUAL_HORIZON))
        share = CHEAP_STEP_SHARE if self.context.simulator.has_cheap_steps else STEP_SHARE
        return round(steps * share / self.settings.batch_size)

    def _make_second(self, context: RunContext) -> Learner:
        return PPOLearner(context)

    def start(self, islands: Sequence[Island]) -> None:
        super().start(islands)
        self.trial = _Trial()
        self.resumable = self.first.resumable

    def step(self, generation: int) -> list[IslandReport]:
        if self.is_second_active:
            return self._step_ppo()
        reports = self.first.step(generation)
        if self.trial.phase == Phase.EVOLVING:
            group = self.context.exchange.group  # of which only the leader has a report
            steps = group.broadcast(sum(report["env_steps"] for report in reports))
            self.trial = self.trial._replace(evolution_steps=self.trial.evolution_steps + steps)
        return reports

    def _step_ppo(self) -> list[IslandReport]:
        count = max(self.iterations, 1)
        done = self.trial.ppo_iterations
        reports = [report for each in range(count) for report in self.second.step(done + 1 + each)]
        self.trial = self.trial._replace(ppo_iterations=done + count)
        if reports:  # which only the leader has
            reports[-1]["env_steps"] = sum(report["env_steps"] for report in reports)
            reports[-1]["failed"] = sum(report["failed"] for report in reports)
        return reports[-1:]

    def note_validation(self, slot: int, returns: Sequence[float]) -> None:
        self.active.note_validation(slot, returns)

    def hand_over(self, generation: int, islands: Sequence[Island]) -> bool:
        trial = self.trial
        if not (generation and self.context.config.validates_after(generation)):
            return False
        has_had_its_turn = (
            generation >= TRIAL_GENERATIONS or trial.evolution_steps >= self.worlds * TRIAL_STEPS
        )
        if trial.phase == Phase.EVOLVING and has_had_its_turn:
            self.trial = trial._replace(began_after=generation)
            self.trial = self.trial._replace(phase=self._start_ppo(islands))
        elif trial.phase == Phase.TRYING_PPO and generation >= 2 * trial.began_after:
            self.trial = trial._replace(phase=self._choose_winner(islands))
        self.is_second_active = self.trial.runs_ppo
        return self.trial.runs_ppo != trial.runs_ppo

    def _start_ppo(self, islands: Sequence[Island]) -> Phase:
        """Returns the next phase. Unless the user has asked for PPO, the run can do without it."""
        is_optional = self.context.config.try_ppo == "auto"
        if is_optional and not self.iterations:  # one would cost far more than a generation
            return Phase.EVOLUTION_WON
        try:
            self.second.start(list(map(self._for_second, islands)))
        except Exception as error:  # such as from an env that allows only one instance
            if not is_optional:
                raise
            warn(printable(f"evolution goes on, since PPO could not start: {error}"))
            return Phase.EVOLUTION_WON
        say(
            f"after generation {self.trial.began_after}, PPO gets as many; "
            "--try-ppo never starts a run without this"
        )
        return Phase.TRYING_PPO

    def _choose_winner(self, islands: Sequence[Island]) -> Phase:
        best = islands[0].front.best
        if best and best.details["algo"] == "ppo":
            say("PPO has made the best policy so far, and goes on")
            return Phase.PPO_WON
        say("evolution has made the best policy so far, and goes on")
        if self.first.resumable:  # a restart has changed the island's key, which a resume would use
            states = self.first.snapshot()()
            self.first.start(islands)
            self.first.load(states)
        return Phase.EVOLUTION_WON

    def snapshot(self) -> Callable[[], list[State]]:
        trial = self.trial
        evolution = self.first.snapshot()
        ppo = self.second.snapshot() if self.is_second_active else lambda: [{}]
        return lambda: [
            evolution()[0] | prefixed("ppo/", ppo()[0]) | {"trial": torch.tensor(trial)}
        ]

    def load(self, states: Sequence[State]) -> None:
        (state,) = states
        self.first.load(states)
        self.resumable = self.first.resumable
        self.trial = _Trial(*state["trial"].tolist()) if "trial" in state else _Trial()
        self.is_second_active = self.trial.runs_ppo
        if self.is_second_active:
            self._load_second([under("ppo/", state)])

    def view(self, slot: int) -> Any:
        """Shows the search, for which a callback was written, even while it waits."""
        return self.first.view(slot)

    @property
    def policy_details(self) -> dict[str, Any]:
        return {"algo": "ppo"} if self.is_second_active else self.first.policy_details
