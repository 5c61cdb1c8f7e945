"""Tells from a run's metrics whether it has learned, and if not, what looks wrong."""

import math
import statistics
from collections.abc import Sequence

from neuroevo.runs.metrics import Row, is_from_ppo
from neuroevo.settings.config import Config
from neuroevo.system.console import counted
from neuroevo.system.numbers import return_text

FEW_GENERATIONS = 10
RECENT = 20  # generations that the diagnostics are taken from


def _typical(rows: Sequence[Row], name: str) -> float:
    """NaN if the run has no such metric, so that no comparison with it holds."""
    return statistics.median([row[name] for row in rows if name in row] or [math.nan])


def _likely_cause(rows: Sequence[Row], config: Config, parameters: int) -> str:
    recent = rows[-RECENT:]
    members = config.algorithm.population * config.islands
    failed = _typical(recent, "failed") / members
    if failed > 0.2:
        return (
            f"`failed` is {failed:.0%} of the members, which met a NaN, an infinity or a simulator "
            "error. Check the env, or lower --sigma."
        )
    has_sigma = "sigma" in rows[-1]
    widen = "a larger --sigma or --population" if has_sigma else "a larger --population"
    spread = _typical(recent, "return_std")
    if spread == 0:
        return (
            "`return_std` is 0: all members score alike, so there is nothing to select on. "
            f"Try {widen}, or a reward that pays for partial progress."
        )
    if len(rows) < FEW_GENERATIONS:
        return f"It had only {counted(len(rows), 'generation')}. Train for longer."

    sigma = _typical(recent, "sigma")
    first_sigma = rows[0].get("sigma", math.nan)
    if sigma < 0.05 * first_sigma:
        return (
            f"`sigma` fell from {first_sigma:.2g} to {sigma:.2g}, so the search has settled. "
            f"Try {widen}, or --restart-after."
        )
    # The members lie about this far from the center.
    reach = sigma * math.sqrt(parameters)
    step = _typical(recent, "step_length")
    if step > 2 * reach:
        return (
            f"`step_length` is {step:.2g}, but the members lie only {reach:.2g} from the center, "
            "so each step overshoots. Lower --learning-rate, or raise --sigma."
        )
    if step < 0.003 * reach:
        return (
            f"`step_length` is only {step:.2g}, while the members lie {reach:.2g} from the center. "
            "Raise --learning-rate, or lower --sigma."
        )

    gain = _typical(recent, "return_mean") - rows[0]["return_mean"]
    if gain > 3 * spread and config.training_horizon:
        return (
            "`return_mean` rose, but only on the short training episodes. "
            "Raise --training-horizon, or set it to 0."
        )
    luck = _typical(recent, "eval_std")
    if spread < 0.05 * luck:
        return (
            f"`return_std` is only {spread:.2g}, while one policy's episodes differ by {luck:.2g} "
            f"(`eval_std`), so the members act almost alike. Try {widen}."
        )
    return (
        "No diagnostic stands out, but `return_mean` may follow luck more than skill. "
        f"Try more --episodes, {widen}, or a longer run."
    )


def _likely_cause_for_ppo(rows: Sequence[Row], config: Config) -> str:
    recent = rows[-RECENT:]
    if _typical(recent, "failed") > 0:
        return (
            "`failed` counts episodes that met a NaN, an infinity or a simulator error, and PPO "
            "learns nothing from those. Check the env, or lower --sigma."
        )
    if len(rows) < FEW_GENERATIONS:
        return f"It had only {counted(len(rows), 'generation')}. Train for longer."
    if _typical(recent, "return_std") == 0:
        return (
            "`return_std` is 0: every episode earns the same, so no action has an advantage. "
            "Try a reward that pays for partial progress, or an evolution strategy, which "
            "explores further."
        )
    kl = _typical(recent, "kl")
    if kl > 0.2:
        return f"`kl` is {kl:.2g}, so each update overshoots. Lower --target-kl or --learning-rate."
    if kl < 1e-4:
        return (
            f"`kl` is only {kl:.2g}, so the policy hardly changes. Raise --target-kl, "
            "--learning-rate or --entropy-coef."
        )
    if _typical(recent, "sigma") < 0.05:
        return "`sigma` is under 0.05, so it has stopped exploring. Raise --entropy-coef."
    explained = _typical(recent, "explained_variance")
    if explained < 0.3:
        return (
            f"`explained_variance` is {explained:.2g}, so the critic cannot predict the return. "
            "Lower --gamma, or let the observation show what the reward depends on."
        )
    return "No diagnostic stands out. Try a larger --num-envs, --gamma or --sigma, or a longer run."


def diagnosis(rows: Sequence[Row], best_return: float, config: Config, parameters: int) -> str:
    """For a run that has not learned. `parameters` is the size of a genome."""
    start = return_text(rows[0]["initial_eval_return"])
    is_ppo = config.algo == "ppo"
    rows = [row for row in rows if is_from_ppo(row) == is_ppo] or rows  # those that its flags steer
    cause = (
        _likely_cause_for_ppo(rows, config) if is_ppo else _likely_cause(rows, config, parameters)
    )
    return (
        f"this run did not clearly learn: the validation return began at {start}, and its best was "
        f"{return_text(best_return)}. {cause}"
    )
