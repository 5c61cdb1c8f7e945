"""Checks a fused run's best policy in the real env."""

from dataclasses import dataclass, replace

import torch

from neuroevo.controllers.policy import Policy
from neuroevo.evaluation.figures import measures_text
from neuroevo.evaluation.route import Setup
from neuroevo.evaluation.scoring import score_policy
from neuroevo.system.console import printable, say, warn
from neuroevo.system.generators import keeping_global_generators
from neuroevo.system.numbers import return_text
from neuroevo.tasks.episode import play_policy

CLASSIC_EPISODES = 6  # these are played in Python, and their runs take only seconds
MOST_STEPS = 5000  # of an episode


@dataclass(frozen=True)
class Verdict:
    """A policy's mean returns from the same starts, in the fused engine and in the real env."""

    fused: float
    real: float
    agree: bool
    figures: dict[str, float]  # in the real env


def judge(policy: Policy, setup: Setup, seeds: tuple[int, ...]) -> Verdict:
    """Long episodes drift apart by chaos, so means agree within 2% or three standard errors."""
    task = replace(setup.task, info=setup.task.info.cut_at(MOST_STEPS))
    # With the room and the moments of training, it is the kernel that is compiled already.
    padded = policy.padded_to(setup.controller)
    device = str(setup.device)
    fused = score_policy(padded, task, seeds, "fused", device, setup.tracks_moments).returns
    figures = {}
    if task.reference == "gymnasium":
        with keeping_global_generators():
            totals = [play_policy(policy, task.env, task.info, seed).total for seed in seeds]
        real = torch.tensor(totals, dtype=torch.float64)
    else:
        played = score_policy(policy, task, seeds, task.reference, "cpu")
        real = played.returns
        figures = played.figures
    gaps = fused - real
    allowed = max(0.02 * abs(float(real.mean())), 3 * float(gaps.std()) / len(seeds) ** 0.5)
    agree = abs(float(gaps.mean())) <= allowed
    return Verdict(float(fused.mean()), float(real.mean()), agree, figures)


def check_in_the_real_env(policy: Policy, setup: Setup) -> None:
    task = setup.task
    place = "MuJoCo" if task.definition else "Gymnasium"
    episodes = task.definition.judged_episodes if task.definition else CLASSIC_EPISODES
    if task.definition:
        say(f"playing the best policy for {episodes} episodes in MuJoCo itself ...")
    verdict = judge(policy, setup, tuple(range(episodes)))
    scores = f"{return_text(verdict.fused)} fused and {return_text(verdict.real)} in {place} itself"
    say(f"on {episodes} new episodes the best policy scores {scores}")
    if measures_text(verdict.figures):
        say(printable(f"in {place} itself: {measures_text(verdict.figures)}"))
    if not verdict.agree:
        warn(
            f"the simulators disagree on the best policy: {scores}. "
            f"Trust {place}'s, and train with --sim {task.reference}."
        )
