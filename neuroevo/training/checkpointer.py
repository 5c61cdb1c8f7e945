"""Saves a run between generations, and goes back to the last whole one when it is cut short."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

from neuroevo.controllers.policy import Policy
from neuroevo.controllers.policy_file import restore_policy
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.formats.config_file import settings_to_save
from neuroevo.runs.formats.container import checksum
from neuroevo.runs.formats.schema import IslandHeader, Stored
from neuroevo.runs.metrics import Row
from neuroevo.runs.recorder import Recorder
from neuroevo.system.console import warn
from neuroevo.system.signals import holding_signals
from neuroevo.training.exchange import Exchange
from neuroevo.training.islands.archive import Archive
from neuroevo.training.islands.island import IslandState
from neuroevo.training.islands.islands import Islands, States


class _Whole(NamedTuple):
    """The last generation that was finished. It is replaced in one step, as a signal may come."""

    row: Row | None
    states: Callable[[], States]


class _Champion(TypedDict):
    validation_return: float
    policy: Any  # in its stored form


class _Gathered(NamedTuple):
    islands: list[Stored[IslandHeader]]
    archive: Archive  # of the whole run
    last: Policy  # the champion of the island that did best in its latest evaluation


class Checkpointer:
    """Every rank calls these together. `recorder` is None on the ranks that write no folder."""

    def __init__(
        self, islands: Islands, exchange: Exchange, recorder: Recorder | None, row: Row | None
    ) -> None:
        self.islands = islands
        self.exchange = exchange
        self.recorder = recorder
        self.archive = Archive()  # of the whole run, as of the last save
        self.mark(row)

    @property
    def is_due(self) -> bool:
        return self.recorder is not None and self.recorder.checkpoint_is_due

    def mark(self, row: Row | None) -> None:
        """Notes that the generation of this row is whole."""
        self.whole = _Whole(row, self.islands.snapshot())

    def save(self) -> None:
        with holding_signals():
            gathered = self._gather(self.whole.row)
            self.archive = gathered.archive
            if self.recorder:
                start = self.islands.problem.start
                checkpoint = Checkpoint(
                    row=self.whole.row,
                    islands=gathered.islands,
                    start=start.stored() if start else None,
                    task=self.islands.problem.task.header(),
                    settings=settings_to_save(self.islands.config),
                )
                self.recorder.save(checkpoint, gathered.archive.policies, gathered.last)

    def save_policies(self, row: Row) -> None:
        """After an evaluation that must stay out of the checkpoint."""
        gathered = self._gather(row)
        self.archive = gathered.archive
        if self.recorder:
            self.recorder.save_policies(gathered.archive.policies, gathered.last)

    def undo(self) -> None:
        """Goes back to the last whole generation."""
        self.islands.load(self.whole.states())

    def save_after(self, error: BaseException) -> None:
        """Tells the other ranks, undoes the generation that was cut short, and saves."""
        group = self.exchange.group
        with holding_signals():
            group.report_failure(error)
            try:
                self.undo()
                if not group.broken:
                    self.save()
            except Exception as cause:  # the first error is the one to report
                warn(f"the last checkpoint stands, since a new one could not be saved: {cause}")
            group.told = True

    def _gather(self, row: Row | None) -> _Gathered:
        states = list(self.islands.snapshot()().values())
        stored = [state.stored() for state in states]
        layout = self.exchange.layout
        if layout.ranks > 1:
            self.exchange.require_in_step(row, checksum(stored[0].arrays) if layout.sharded else 0)
        if layout.ranks > 1 and layout.islands > 1:
            stored = [Stored(*island) for island in self.exchange.all_gather_by_island(stored)]
            states = [IslandState.from_stored(island) for island in stored]
        archive = Archive.merged(state.archive for state in states)
        last = self._last(row)
        # A rank that was sent the env's function cannot tell which files that came from.
        for policy in (*archive.policies, last):
            policy.task = self.islands.problem.task
        return _Gathered(stored, archive, last)

    def _last(self, row: Row | None) -> Policy:
        own = []
        if self.islands.running:
            slot = self.islands.leading_slot
            policy = self.islands.champion(slot, row)
            if self.exchange.layout.ranks == 1 or self.exchange.layout.islands == 1:
                return policy
            latest = self.islands.running[slot].stagnation.latest
            own = [_Champion(validation_return=latest, policy=policy.stored())]
        champions = self.exchange.all_gather_by_island(own)
        best = max(champions, key=lambda champion: champion["validation_return"])
        return restore_policy(Stored(*best["policy"]))
