"""Statistics over seeds, with 95% intervals. The bootstrap follows Agarwal et al. (2021)."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

RESAMPLES = 10_000

Statistic = Callable[[np.ndarray], np.ndarray]  # reduces the last axis


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Averages the last axis without its lowest and highest quarter, rounded down."""
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(-1)


STATISTICS: dict[str, Statistic] = {
    "median": lambda values: np.median(values, -1),
    "iqm": interquartile_mean,
    "mean": lambda values: values.mean(-1),
}
STATISTIC_NAMES = {"median": "median", "iqm": "interquartile mean", "mean": "mean"}


class Estimate(NamedTuple):
    """A value and its interval, as floats or arrays. One run gives an interval of NaN."""

    value: Any
    low: Any
    high: Any


def estimate(
    strata: Sequence[np.ndarray], statistic: Statistic, resamples: int = RESAMPLES
) -> Estimate:
    """Computes the statistic of all the runs, with its percentile interval.

    Each stratum, such as a task, is [..., runs], and is resampled by itself.
    """
    value = statistic(np.concatenate(strata, -1))
    if all(stratum.shape[-1] == 1 for stratum in strata):
        return Estimate(value, value * math.nan, value * math.nan)
    generator = np.random.default_rng(0)
    samples = []
    for stratum in strata:
        runs = stratum.shape[-1]
        samples.append(stratum[..., generator.integers(runs, size=(resamples, runs))])
    low, high = np.percentile(statistic(np.concatenate(samples, -1)), [2.5, 97.5], axis=-1)
    return Estimate(value, low, high)


def half_width(values: Sequence[float]) -> float:
    """Returns half the mean's 95% interval, by Student's t, or NaN for under two values."""
    count = len(values)
    if count < 2:
        return math.nan
    # The Cornish-Fisher series for t's quantile is within 0.1% from five values on.
    series = np.polyval([1.59, 2.556, 2.823, 2.372, 1.96], 1 / (count - 1))
    quantile = {2: 12.706, 3: 4.303, 4: 3.182}.get(count, series)
    return float(quantile * np.std(values, ddof=1) / math.sqrt(count))


def probability_of_improvement(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], resamples: int = RESAMPLES
) -> Estimate:
    """Averages over the tasks the chance that a run of ours beats one of theirs. A tie is half.

    Each side has an array of its runs' scores for each task.
    """
    generator = np.random.default_rng(0)
    values, samples = [], []
    for mine, other in zip(ours, theirs, strict=True):
        wins = (1 + np.sign(mine[:, None] - other)) / 2
        rows, columns = (
            generator.multinomial(runs, np.full(runs, 1 / runs), resamples) / runs
            for runs in wins.shape
        )
        values.append(wins.mean())
        samples.append((rows @ wins * columns).sum(1))
    return Estimate(np.mean(values), *np.percentile(np.mean(samples, 0), [2.5, 97.5]))


def performance_profile(strata: Sequence[np.ndarray], thresholds: np.ndarray) -> Estimate:
    """Averages over the tasks the share of their runs that score above each threshold."""
    weighted = [(runs > thresholds[:, None]) / (len(runs) * len(strata)) for runs in strata]
    return estimate(weighted, lambda shares: shares.sum(-1), resamples=1000)
