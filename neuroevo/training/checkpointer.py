"""Saves a run between generations, and goes back to the last complete one when it is cut short."""

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.policy_file import restore_policy
from neuroevo.errors import TrainingError
from neuroevo.runs.checkpoint import Checkpoint
from neuroevo.runs.formats.config_file import settings_to_save
from neuroevo.runs.formats.container import checksum
from neuroevo.runs.formats.schema import IslandHeader, Stored
from neuroevo.runs.metrics import Row
from neuroevo.runs.recorder import Recorder
from neuroevo.system.console import warn
from neuroevo.system.signals import holding_signals
from neuroevo.training.islands.front import Front
from neuroevo.training.islands.islands import Islands


class Checkpointer:
    """Every rank calls these together. `recorder` is None on the ranks that write no folder."""

    def __init__(self, islands: Islands, recorder: Recorder | None, row: Row) -> None:
        self.islands = islands
        self.context = islands.context
        self.exchange = islands.context.exchange
        self.recorder = recorder
        self.front = Front()  # of the whole run, as of the last save
        self.mark(row)

    def mark(self, row: Row) -> None:
        """Notes that this row's generation is complete, in one assignment that no signal splits."""
        self._complete = (row, self.islands.snapshot())

    @property
    def row(self) -> Row:
        """The row of the last complete generation."""
        return self._complete[0]

    def undo(self) -> None:
        """Goes back to the last complete generation."""
        _, snapshot = self._complete
        self.islands.load(snapshot())

    def save(self) -> None:
        problem = self.context.problem
        with holding_signals():
            islands = self._gather_islands(self.row)
            last = self._gather_champion(self.row)
            if self.recorder:
                checkpoint = Checkpoint(
                    row=self.row if self.row["generation"] else None,
                    islands=islands,
                    start=problem.start.stored() if problem.start else None,
                    task=problem.task.header(),
                    settings=settings_to_save(self.context.config),
                )
                self.recorder.save(checkpoint, self.front.policies, last)
                self.recorder.save_archive(self.islands.saved_archive(self.row))

    def save_policies(self, row: Row) -> None:
        """Saves the policies alone, after a validation that must stay out of the checkpoint."""
        self._gather_islands(row)
        last = self._gather_champion(row)
        if self.recorder:
            self.recorder.save_policies(self.front.policies, last)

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

    def _gather_islands(self, row: Row) -> list[Stored[IslandHeader]]:
        """Returns every island of the run, and merges their fronts into `front`."""
        islands = self.islands.snapshot()()
        stored = [island.stored() for island in islands]
        fronts = [island.front for island in islands]
        layout = self.exchange.layout
        if layout.ranks > 1:
            self._require_in_step(row, checksum(stored[0].arrays) if layout.sharded else 0)
        if layout.ranks > 1 and layout.islands > 1:
            stored = [Stored(*island) for island in self.exchange.all_gather_by_island(stored)]
            fronts = list(map(Front.from_stored, stored))
        self.front = Front.merged(fronts)
        # A rank that was sent the env's function cannot tell which files that came from.
        for policy in self.front.policies:
            policy.task = self.context.problem.task
        return stored

    def _gather_champion(self, row: Row) -> Policy:
        """Returns the champion of the island that did best in its latest validation."""
        layout = self.exchange.layout
        local = []
        if self.islands.running:
            slot = self.islands.leading_slot
            policy = self.islands.champion(slot, row)
            if layout.ranks == 1 or layout.islands == 1:
                return policy
            local = [(self.islands.running[slot].stagnation.latest, policy.stored())]
        _, stored = max(self.exchange.all_gather_by_island(local), key=lambda pair: pair[0])
        policy = restore_policy(Stored(*stored))
        policy.task = self.context.problem.task
        return policy

    def _require_in_step(self, row: Row, state_checksum: int) -> None:
        """Checks that all ranks have this row, and those that share an island have its state."""
        group = self.exchange.group
        holders = self.exchange.layout.holders(self.exchange.layout.held[0])
        for rank, (their_row, theirs) in enumerate(group.all_gather((row, state_checksum))):
            if their_row != row or (rank in holders and theirs != state_checksum):
                raise TrainingError(
                    f"ranks {group.rank} and {rank} have drifted apart; do they run on unlike "
                    "processors, or does an algorithm of your own draw without using its seed?"
                )
