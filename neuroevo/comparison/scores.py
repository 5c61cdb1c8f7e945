"""Each run's score, and what the scores come to for a group and for a method on all tasks."""

import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

import numpy as np

from neuroevo.comparison.bootstrap import (
    STATISTICS,
    Estimate,
    estimate,
    half_width,
    interquartile_mean,
    performance_profile,
    probability_of_improvement,
)
from neuroevo.comparison.groups import Group, by_task, differing
from neuroevo.comparison.reading import Record
from neuroevo.system.console import counted
from neuroevo.system.numbers import median, without_nan

TEST = "test return"
VALIDATION = "best validation return"
THRESHOLDS = np.arange(101) / 100  # of a performance profile
MOST_PAIRS = 28  # of methods, which is all pairs of eight


class RunSummary(TypedDict):
    """A run in the output of `compare --json`."""

    path: str
    seed: int
    state: str
    score: float
    normalized_score: float
    test_return: float
    best: float  # validation return
    env_steps: float
    seconds: float


class GroupSummary(TypedDict):
    """A group in the output of `compare --json`. Steps and seconds are medians over its runs."""

    label: str
    task: str
    method: str
    settings: dict[str, Any]  # those in which the groups differ
    score: float  # the chosen statistic of its runs' scores
    score_interval: list[float]
    best_median: float
    best_mean: float
    best_interval: float  # half the width of the 95% interval of best_mean
    env_steps: float
    seconds: float
    target: float
    reached: int  # how many runs reached the target
    env_steps_to_target: float
    seconds_to_target: float
    archive: dict[str, float]  # the median of each metric of its runs' archives, if they have any
    runs: list[RunSummary]


class Aggregate(TypedDict):
    """A method's interquartile mean of normalized scores, over all runs on all tasks."""

    method: str
    iqm: float
    interval: list[float]
    runs: int


class Improvement(TypedDict):
    """The chance that a run of one method beats a run of another, averaged over the tasks."""

    method: str
    over: str
    probability: float
    interval: list[float]


class Profile(TypedDict):
    """A method's performance profile: the share of its runs above each normalized score."""

    method: str
    scores: list[float]
    shares: list[float]
    interval: list[list[float]]  # the low ends, and the high


class Scale(NamedTuple):
    """The returns that a task's normalized scores of 0 and 1 stand for."""

    low: float
    high: float

    def normalized(self, score: float) -> float:
        """Maps a score onto the scale. Where no run differs from the start, all count as 1."""
        if self.high == self.low:
            return 1.0 if math.isfinite(score) else math.nan
        return (score - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Scores:
    """The groups' scores. All are of one kind, since a validation return is the more flattering."""

    groups: Sequence[Group]
    statistic: str

    @property
    def records(self) -> list[Record]:
        return [record for group in self.groups for record in group.records]

    @property
    def untested(self) -> list[Record]:
        finished = [record for record in self.records if record.state == "finished"]
        return [record for record in finished if math.isnan(record.test_return)]

    @functools.cached_property
    def kind(self) -> str:
        has_tests = bool(without_nan(record.test_return for record in self.records))
        return TEST if has_tests and not self.untested else VALIDATION

    @property
    def explanation(self) -> str:
        if self.kind == TEST:
            return "Scores are test returns: each finished run's best policy on new episodes."
        reason = "no run has finished"
        if any(math.isfinite(record.budget) and record.test_episodes for record in self.untested):
            reason = (
                "runs are compared at equal env steps, and some found their tested policy later"
            )
        elif self.untested:
            reason = f"there is no test for {counted(len(self.untested), 'finished run')}"
            reason += " (`neuroevo resume DIR --test-episodes 100` adds one)"
        return f"Scores are best validation returns, which are a little optimistic, since {reason}."

    def of_run(self, record: Record) -> float:
        return record.test_return if self.kind == TEST else record.best

    def of_group(self, group: Group) -> list[float]:
        return without_nan(map(self.of_run, group.records))

    def estimate(self, group: Group) -> Estimate:
        scores = self.of_group(group)
        if not scores:
            return Estimate(math.nan, math.nan, math.nan)
        return Estimate(*map(float, estimate([np.array(scores)], STATISTICS[self.statistic])))

    @functools.cached_property
    def scales(self) -> dict[str, Scale]:
        """Each task's scale, from the runs' median first validation return to the highest score."""
        scales = {}
        for task, groups in by_task(self.groups).items():
            scores = [score for group in groups for score in self.of_group(group)]
            start = median(record.first for group in groups for record in group.records)
            low = min(without_nan([start, *scores]), default=math.nan)
            scales[task] = Scale(low, max(scores, default=math.nan))
        return scales

    @functools.cached_property
    def _normalized(self) -> dict[str, list[np.ndarray]]:
        """The scores by task of each method that has some on all tasks."""
        strata: dict[str, list[np.ndarray]] = {}
        for task, groups in by_task(self.groups).items():
            for group in groups:
                normalized = list(map(self.scales[task].normalized, self.of_group(group)))
                if normalized:
                    strata.setdefault(group.method, []).append(np.array(normalized))
        return {method: each for method, each in strata.items() if len(each) == len(self.scales)}

    @functools.cached_property
    def aggregates(self) -> list[Aggregate]:
        """The aggregate of each method that has scores on all of several tasks."""
        aggregates = []
        for method, strata in self._normalized.items() if len(self.scales) > 1 else ():
            value, low, high = map(float, estimate(strata, interquartile_mean))
            runs = sum(map(len, strata))
            aggregates.append(Aggregate(method=method, iqm=value, interval=[low, high], runs=runs))
        return aggregates

    @functools.cached_property
    def _repeated(self) -> dict[str, list[np.ndarray]]:
        """Those of `_normalized` that have more than one run, the highest mean score first."""
        methods = [each for each in self._normalized.items() if sum(map(len, each[1])) > 1]
        return dict(sorted(methods, key=lambda each: -np.mean([runs.mean() for runs in each[1]])))

    @functools.cached_property
    def improvements(self) -> list[Improvement]:
        """Of each method over each lower one. Of many methods, only the first is compared."""
        pairs = list(itertools.combinations(self._repeated, 2))
        found = []
        for method, over in pairs[: len(self._repeated) - 1 if len(pairs) > MOST_PAIRS else None]:
            sides = (self._repeated[method], self._repeated[over])
            value, *interval = map(float, probability_of_improvement(*sides, resamples=2000))
            found.append(
                Improvement(method=method, over=over, probability=value, interval=interval)
            )
        return found

    @functools.cached_property
    def profiles(self) -> list[Profile]:
        profiles = []
        for method, strata in self._repeated.items():
            shares, low, high = (each.tolist() for each in performance_profile(strata, THRESHOLDS))
            thresholds = THRESHOLDS.tolist()
            profiles.append(
                Profile(method=method, scores=thresholds, shares=shares, interval=[low, high])
            )
        return profiles

    def _run_summary(self, group: Group, record: Record) -> RunSummary:
        return RunSummary(
            path=str(record.path),
            seed=record.settings["seed"],
            state=record.state,
            score=self.of_run(record),
            normalized_score=self.scales[group.task].normalized(self.of_run(record)),
            test_return=record.test_return,
            best=record.best,
            env_steps=record.env_steps,
            seconds=record.last("seconds"),
        )

    def _summary(self, group: Group, settings: Sequence[str]) -> GroupSummary:
        """Sums up a group. A run that has not reached the target counts as taking for ever."""
        runs = [self._run_summary(group, record) for record in group.records]
        bests = without_nan(run["best"] for run in runs)
        steps_to_target = [record.cost_of(group.target, "env_steps") for record in group.records]
        seconds_to_target = [record.cost_of(group.target, "seconds") for record in group.records]
        score = self.estimate(group)
        values = group.settings | group.records[0].settings
        return GroupSummary(
            label=group.label,
            task=group.task,
            method=group.method,
            settings={name: None if name in group.mixed else values.get(name) for name in settings},
            score=score.value,
            score_interval=[score.low, score.high],
            best_median=median(bests),
            best_mean=statistics.fmean(bests or [math.nan]),
            best_interval=half_width(bests),
            env_steps=median(run["env_steps"] for run in runs),
            seconds=median(run["seconds"] for run in runs),
            target=group.target,
            reached=sum(map(math.isfinite, seconds_to_target)),
            env_steps_to_target=median(steps_to_target),
            seconds_to_target=median(seconds_to_target),
            archive={
                name: median(record.archive.get(name, math.nan) for record in group.records)
                for name in dict.fromkeys(name for each in group.records for name in each.archive)
            },
            runs=runs,
        )

    @functools.cached_property
    def summaries(self) -> list[GroupSummary]:
        entries = differing([group.settings for group in self.groups])
        names = list(dict.fromkeys(name.partition(".")[0] for name in entries))
        return [self._summary(group, names) for group in self.groups]
