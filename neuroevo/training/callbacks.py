"""What a user's callback is given after each generation, and what it may give back."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.policy_file import restore_policy
from neuroevo.errors import UserError
from neuroevo.runs.metrics import Row
from neuroevo.training.islands.front import Front
from neuroevo.training.islands.islands import Islands
from neuroevo.training.reporting.reports import OCCASIONAL_METRICS


def _scalar(value: Any) -> Any:
    """Converts a NumPy or torch scalar to Python's. Anything else stays as it is."""
    return value.item() if getattr(value, "shape", None) in ((), (1,)) else value


class GenerationRow(dict[str, Any]):
    """A generation's row of metrics. While the callback runs, it also leads to the search.

    With several islands, `champion` and `search` are those of the island whose latest validation
    return is the highest. With several ranks, a callback sees only its own rank's islands.
    """

    def __init__(self, row: Row, islands: Islands, logged: Row) -> None:
        super().__init__(row)
        self._row = row
        self._islands: Islands | None = islands
        self._logged = logged

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _live_islands(self) -> Islands:
        if self._islands is None:
            raise UserError(
                "a row leads to the search only while its callback runs; "
                "take what you need from it there"
            )
        return self._islands

    def _running_islands(self) -> Islands:
        islands = self._live_islands()
        if not islands.running:
            raise UserError("all of this rank's islands have dropped out of the race")
        return islands

    def _usable(self, policy: Policy) -> Policy:
        copy = restore_policy(policy.stored())
        self._live_islands().context.problem.controller.equip(copy)
        return copy

    def log(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> None:
        """Adds finite numbers to this row in metrics.jsonl, and to the dashboards."""
        self._live_islands()
        for name, given in {**(values or {}), **named}.items():
            value = _scalar(given)
            if not isinstance(name, str) or not isinstance(value, numbers.Real):
                raise UserError(f"a callback can log numbers by name, not {name!r}: {given!r:.60}")
            if name in self._row or name in OCCASIONAL_METRICS:
                raise UserError(f"{name} is one of the run's own metrics; log another name")
            if math.isfinite(value):
                self._logged[name] = float(value)

    @property
    def champion(self) -> Policy:
        """The search's present best guess."""
        islands = self._running_islands()
        return self._usable(islands.champion(islands.leading_slot, self._row))

    @property
    def best(self) -> Policy | None:
        """The policy with the highest validation return so far, or None before there is one."""
        islands = self._live_islands()
        best = Front.merged(each.front for each in islands.running + islands.retired).best
        return self._usable(best) if best else None

    @property
    def search(self) -> Any:
        """The instance of your own algorithm, or else a copy of the search's state."""
        islands = self._running_islands()
        return islands.learner.view(islands.leading_slot)

    @property
    def searches(self) -> dict[int, Any]:
        """Each running island's `search`, by the island's number."""
        islands = self._live_islands()
        return {
            island.index: islands.learner.view(slot) for slot, island in enumerate(islands.running)
        }


Callback = Callable[[GenerationRow], Any]


def run_callbacks(callbacks: Sequence[Callback], islands: Islands, row: Row) -> tuple[bool, Row]:
    """Returns whether any rank's callback asks to stop, and the values that they logged.

    Every rank calls this, if any has callbacks. Where two log one name, the lower rank's stands.
    """
    asks_to_stop = False
    logged: Row = {}
    for callback in callbacks:
        given = GenerationRow(row, islands, logged)
        try:
            # Only True stops the run, since any other value may be there by accident.
            asks_to_stop |= _scalar(callback(given)) is True
        finally:
            given._islands = None
    answers = islands.context.exchange.group.all_gather((asks_to_stop, logged))
    logged = {name: value for _, theirs in answers[::-1] for name, value in theirs.items()}
    return any(stops for stops, _ in answers), logged
