"""Stops a run that cannot learn, and warns of one that may not."""

import math
from collections.abc import Sequence

from neuroevo.errors import TrainingError
from neuroevo.runs.metrics import is_from_ppo
from neuroevo.settings.config import Config
from neuroevo.system.console import warn
from neuroevo.training.reporting.reports import IslandReport


class Watchdog:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.evolves = "population" in config.flat()
        self.warned_of_ties = False

    def check(self, reports: Sequence[IslandReport], generation: int, best_return: float) -> None:
        """`best_return` is the best validation return so far."""
        is_ppos_turn = any(is_from_ppo(report["diagnostics"]) for report in reports)
        has_members = self.evolves and not is_ppos_turn
        if all(report["return_mean"] is None for report in reports):
            members = sum(report["failed"] for report in reports)
            cause = reports[0].get("contact_overflow") or (
                "each met a NaN, an infinity or a simulator error. "
                "Check the env, or lower --sigma and --learning-rate."
            )
            what = "members" if has_members else "episodes"
            raise TrainingError(f"all {members} {what} failed in generation {generation}: {cause}")
        if not has_members:  # the rest is about selecting members
            return
        is_paid = any(report.get("paid_for_survival") for report in reports)
        if generation == 1 and self.config.survival_scale != 1 and not is_paid:
            warn(
                f"{self.config.env} reports no survival bonus, so --survival-scale changes nothing"
            )

        whole = [report for report in reports if not report["failed"]]
        ties = (each["return_max"] for each in whole if each["return_max"] == each["return_min"])
        tie = next(ties, None)
        if tie is None or self.warned_of_ties:
            return
        is_solved = -math.inf < best_return <= tie  # every member does as well as the best so far
        if not is_solved:
            self.warned_of_ties = True
            warn(
                f"every member scored {tie:g} in generation {generation}, "
                "so there was nothing to select on"
            )
