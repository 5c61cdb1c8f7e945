"""--try-ppo: evolution, then PPO from new weights, then whichever got further."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from neuroevo.algorithms.base import State
from neuroevo.algorithms.ppo.settings import PPOSettings
from neuroevo.runs.formats.schema import prefixed, under
from neuroevo.system.console import say
from neuroevo.system.numbers import return_text
from neuroevo.training.context import RunContext
from neuroevo.training.islands.island import Island
from neuroevo.training.learner import Learner
from neuroevo.training.ppo import PPOLearner
from neuroevo.training.relays.relay import Relay
from neuroevo.training.reporting.reports import IslandReport, best_of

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


class _Trial(NamedTuple):
    """How far a `PPOTrial` has got. A checkpoint holds these numbers in this order."""

    evolution_steps: float = 0  # env steps before the trial
    began_after: float = 0  # the generation, or 0 while evolution has not handed over
    ppo_iterations: float = 0
    is_decided: float = 0
    evolution_return: float = -math.inf  # the best validation return of each, until it is decided
    ppo_return: float = -math.inf

    @property
    def ppo_leads(self) -> bool:
        return bool(self.began_after) and (
            not self.is_decided or self.ppo_return > self.evolution_return
        )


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
        if self.trial.is_decided:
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
        if not self.trial.began_after:
            group = self.context.exchange.group  # of which only the leader has a report
            steps = group.broadcast(sum(report["env_steps"] for report in reports))
            self.trial = self.trial._replace(evolution_steps=self.trial.evolution_steps + steps)
        return reports

    def _step_ppo(self) -> list[IslandReport]:
        count = max(self.iterations, 1)
        done = int(self.trial.ppo_iterations)
        reports = [self.second.step(done + 1 + each)[0] for each in range(count)]
        self.trial = self.trial._replace(ppo_iterations=done + count)
        last = reports[-1]
        last["env_steps"] = sum(report["env_steps"] for report in reports)
        last["failed"] = sum(report["failed"] for report in reports)
        return [last]

    def note_validation(self, slot: int, returns: Sequence[float]) -> None:
        self.active.note_validation(slot, returns)
        if not self.trial.is_decided:
            name = "ppo_return" if self.is_second_active else "evolution_return"
            best = best_of([*returns, getattr(self.trial, name)])
            self.trial = self.trial._replace(**{name: -math.inf if best is None else best})

    def hand_over(self, generation: int, islands: Sequence[Island]) -> bool:
        trial = self.trial
        if trial.is_decided or not (generation and self.context.config.validates_after(generation)):
            return False
        if not trial.began_after:
            if (
                generation >= TRIAL_GENERATIONS
                or trial.evolution_steps >= self.worlds * TRIAL_STEPS
            ):
                self._begin(generation, islands)
        elif generation >= 2 * trial.began_after:
            self._decide()
        was_second_active = self.is_second_active
        self.is_second_active = self.trial.ppo_leads
        if was_second_active and not self.is_second_active:
            states = self.first.snapshot()()  # for the island as it is now, as after a resume
            self.first.start(islands)
            self.first.load(states)
        return self.is_second_active != was_second_active

    def _begin(self, generation: int, islands: Sequence[Island]) -> None:
        self.trial = self.trial._replace(began_after=generation)
        if not self.iterations and self.context.config.try_ppo != "always":
            self.trial = self.trial._replace(is_decided=1)  # one iteration would cost far more
            return
        say(f"after generation {generation}, PPO gets as many; --try-ppo never turns this off")
        self.second.start(list(map(self._for_second, islands)))

    def _decide(self) -> None:
        self.trial = trial = self.trial._replace(is_decided=1)
        winner = "PPO" if trial.ppo_leads else self.context.config.algo
        say(
            f"evolution reached {return_text(trial.evolution_return)} and PPO "
            f"{return_text(trial.ppo_return)}, so {winner} goes on"
        )

    def snapshot(self) -> Callable[[], list[State]]:
        trial = self.trial
        evolution = self.first.snapshot()
        ppo = self.second.snapshot() if self.is_second_active else lambda: [{}]
        return lambda: [
            evolution()[0]
            | prefixed("ppo/", ppo()[0])
            | {"trial": torch.tensor(trial, dtype=torch.float64)}
        ]

    def load(self, states: Sequence[State]) -> None:
        (state,) = states
        self.first.load(states)
        self.resumable = self.first.resumable
        self.trial = _Trial(*state["trial"].tolist()) if "trial" in state else _Trial()
        self.is_second_active = self.trial.ppo_leads
        if self.is_second_active:
            self._load_second([under("ppo/", state)])

    def view(self, slot: int) -> Any:
        """Shows the search, for which a callback was written, even while it waits."""
        return self.first.view(slot)

    @property
    def policy_details(self) -> dict[str, Any]:
        return {"algo": "ppo"} if self.is_second_active else self.first.policy_details
