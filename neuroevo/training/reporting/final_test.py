"""Plays a run's best policy on episodes that chose nothing, in the task's real simulator."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neuroevo.controllers.controller import Policy
from neuroevo.evaluation.metrics import info_metrics, measures_text, metrics_of, warn_of_bounds
from neuroevo.evaluation.results import Evaluation
from neuroevo.evaluation.scoring import score_policy
from neuroevo.evaluation.simulator import Simulator
from neuroevo.kernels.transfer import download
from neuroevo.runs.metrics import Row
from neuroevo.runs.summary import UNTESTED, FinalScore
from neuroevo.settings.config import Config
from neuroevo.system.activity import listening, report_share
from neuroevo.system.console import counted, printable, say, warn
from neuroevo.system.generators import keeping_global_generators
from neuroevo.system.numbers import duration_text, return_text
from neuroevo.tasks.episode import run_policy
from neuroevo.tasks.gym_measures import InfoNumbers, episode_metrics, task_meter
from neuroevo.training.pacing import Pacing

# Without --test-episodes, the test takes about this share of the run's env steps, within limits.
SHARE_OF_THE_RUN = 0.01
USUAL_STEPS = 50_000  # it takes more only to reach its least number of episodes
LEAST_EPISODES = 10  # a MujocoTask has its own
USUAL_EPISODES = (20, 50, 100)
MOST_STEPS = 200_000  # it takes more only for a single episode
WORTH_ANNOUNCING = 5  # seconds

_PLACES = {"gymnasium": "Gymnasium itself", "mujoco": "MuJoCo itself"}


class _Episodes(NamedTuple):
    returns: np.ndarray  # NaN where one failed
    lengths: np.ndarray
    metrics: dict[str, float]


def agree(trained: np.ndarray, real: np.ndarray) -> bool:
    """Long episodes drift apart by chaos, so means agree within 2% or three standard errors."""
    gaps = trained - real
    error = gaps.std(ddof=1) / math.sqrt(len(gaps)) if len(gaps) > 1 else math.inf
    return abs(gaps.mean()) <= max(0.02 * abs(real.mean()), 3 * error)


class FinalTest:
    """Episode i starts from seed i, as in `replay`. `row` is the run's last."""

    def __init__(self, policy: Policy, simulator: Simulator, config: Config, row: Row) -> None:
        self.policy = policy
        self.simulator = simulator
        self.task = simulator.task
        self.config = config
        self.row = row
        self.length: float = max(row.get("eval_length") or self.task.info.horizon, 1)
        self.episodes = config.test_episodes or self._usual_episodes()
        self.place = _PLACES.get(self.task.reference, f"--sim {self.task.reference}")
        if self.task.reference == "gymnasium" and self.task.has_metrics:
            self.place = "float64"

    def _usual_episodes(self) -> int:
        definition = self.task.definition
        least = definition.judged_episodes if definition else LEAST_EPISODES
        steps = min(SHARE_OF_THE_RUN * self.row["env_steps"], USUAL_STEPS)
        # By the task's own limit, and rounded down, so that runs of one budget get the same test.
        affordable = steps / (self.task.info.max_episode_steps or self.length)
        wanted = max([least, *(count for count in USUAL_EPISODES if count <= affordable)])
        return max(min(wanted, int(MOST_STEPS / self.length)), 1)

    def run(self, show: Callable[[str], None] | None) -> FinalScore:
        """`show` takes the progress of a slow test."""
        self.simulator.controller.equip(self.policy)
        trains_in_the_real_one = self.config.sim == self.task.reference
        with listening(Pacing("the test, which --test-episodes 0 turns off", show)):
            if trains_in_the_real_one:
                step_seconds = self.row["seconds"] / max(self.row["env_steps"], 1)
                self._announce(self.episodes * self.length * step_seconds)
                real = self._in_training_simulator()
            elif self.task.reference == "gymnasium":
                real = self._in_gymnasium()
            else:
                real = self._in_batched_reference()
        score = self._score(real)
        if not trains_in_the_real_one:
            self._compare(self._in_training_simulator().returns, real.returns, score)
        if measures_text(real.metrics):
            say(printable(f"in {self.place}: {measures_text(real.metrics)}"))
        warn_of_bounds(self.task, real.metrics)
        return score

    def _announce(self, seconds: float) -> None:
        text = f"testing the best policy on {counted(self.episodes, 'new episode')} in {self.place}"
        if seconds >= WORTH_ANNOUNCING:
            text += f", for about {duration_text(seconds)}; --test-episodes 0 turns this off"
        say(text)

    def _in_training_simulator(self) -> _Episodes:
        """In batches of a validation's size, for which the simulator has compiled."""
        member = self.simulator.controller.member_of(self.policy, self.simulator.device)
        size = self.config.eval_episodes
        if self.config.sim in ("fused", "gymnasium"):  # these take any size
            size = self.episodes
        parts = [
            self.simulator.evaluate_one_group(
                member, self.policy.observation_scaling, range(first, first + size), with_info=True
            )
            for first in range(0, self.episodes, size)
        ]
        whole = Evaluation.joined(parts, self.episodes)
        metrics = metrics_of(self.task, whole, 0)
        return _Episodes(download(whole.returns[0]), download(whole.lengths[0]), metrics)

    def _in_gymnasium(self) -> _Episodes:
        episodes = []
        infos = []
        meter = task_meter(self.task)
        began = time.perf_counter()
        with keeping_global_generators():
            for seed in range(self.episodes):
                report_share(seed / self.episodes)
                numbers = InfoNumbers(meter)
                episodes.append(
                    run_policy(self.policy, self.task.env, self.task.info, seed, meter=numbers)
                )
                infos.append(numbers.metrics())
                if seed == 0:
                    self._announce(self.episodes * (time.perf_counter() - began))
        return _Episodes(
            np.array([episode.total for episode in episodes]),
            np.array([episode.length for episode in episodes]),
            episode_metrics(episodes) if self.task.has_metrics else info_metrics(infos),
        )

    def _in_batched_reference(self) -> _Episodes:
        """All episodes step together, so their cost shows only in the progress that they report."""
        self._announce(0)
        seeds = tuple(range(self.episodes))
        played = score_policy(self.policy, self.task, seeds, self.task.reference, "cpu")
        return _Episodes(played.returns.numpy(), played.lengths.numpy(), played.metrics)

    def _compare(self, trained: np.ndarray, real: np.ndarray, score: FinalScore) -> None:
        worked = np.isfinite(real)
        trained, real = trained[worked], real[worked]
        if not worked.any() or agree(trained, real):
            return
        score["disagreeing_return"] = float(trained.mean()) if np.isfinite(trained).all() else None
        warn(
            f"the simulators disagree on the best policy: {return_text(trained.mean())} with --sim "
            f"{self.config.sim} and {return_text(real.mean())} in {self.place}. "
            f"Trust the second, and train with --sim {self.task.reference}."
        )

    def _score(self, played: _Episodes) -> FinalScore:
        worked = np.isfinite(played.returns)
        score = UNTESTED.copy()
        score["test_episodes"] = self.episodes
        score["test_failed"] = int((~worked).sum())
        score["test_sim"] = self.task.reference
        if score["test_failed"]:
            warn(
                f"{score['test_failed']} of the {self.episodes} test episodes met a NaN, an "
                "infinity or a simulator error, and are not in the test return"
            )
        if worked.any():
            score["test_return"] = float(played.returns[worked].mean())
            score["test_std"] = float(played.returns[worked].std())
            score["test_length"] = float(played.lengths[worked].mean())
            score["test_figures"] = played.metrics
        return score
