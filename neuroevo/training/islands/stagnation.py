"""Tracks how long an island has gone without progress, and says what to do once it has stalled.

An evolution strategy hardly adapts its sigma on a network, because most directions of the weights
change nothing. So under --auto-restart a stalled search first gets a smaller sigma, which lets it
settle. If that brings no gain either, it is in a local optimum, and starts again.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

from neuroevo.runs.formats.schema import StagnationHeader
from neuroevo.settings.config import Config

# A search that took long to get this far is given longer: a share of the generations that it took.
PATIENCE_SHARE = 0.25
LEAST_PATIENCE = 15  # generations
NARROWINGS = 2  # one after each patience without a gain
PATIENCES_UNTIL_RESTART = 4
NARROWING = 0.5  # the factor on sigma

Remedy = Literal["narrow", "restart"]


def _stored_return(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _restored_return(value: float | None) -> float:
    return -math.inf if value is None else value


@dataclass(frozen=True)
class Stagnation:
    restarts: int = 0
    latest: float = -math.inf  # validation return
    to_beat: float = -math.inf  # the validation return above which it has made progress
    started_in: int = 0  # generation
    improved_in: int = 0  # generation
    narrowings: int = 0  # since then
    at_last_migration: float = -math.inf  # its center's return when migrants were last tried
    retired: bool = False  # whether it has dropped out of a race

    def validated(self, latest: float, error: float, generation: int, config: Config) -> Self:
        """Takes the validation return `latest`, whose standard error is `error`."""
        if latest <= self.to_beat:
            return replace(self, latest=latest)
        margin = config.restart_gain * abs(latest)
        if config.auto_restart and not config.restart_after:
            margin = error
        return replace(
            self, latest=latest, to_beat=latest + margin, improved_in=generation, narrowings=0
        )

    def remedy(self, generation: int, config: Config) -> Remedy | None:
        """Returns what to do about a stalled search, or None while it has not stalled."""
        waited = generation - self.improved_in
        if config.restart_after:
            return "restart" if waited >= config.restart_after else None
        if not config.auto_restart:
            return None
        patience = max(PATIENCE_SHARE * (self.improved_in - self.started_in), LEAST_PATIENCE)
        if waited >= PATIENCES_UNTIL_RESTART * patience:
            return "restart"
        if self.narrowings < min(waited // patience, NARROWINGS):
            return "narrow"
        return None

    def rescored(self, generation: int) -> Self:
        """Forgets the returns so far, which were measured on another task."""
        return type(self)(
            self.restarts, started_in=self.started_in, improved_in=generation, retired=self.retired
        )

    def handed_over(self, generation: int) -> Self:
        """Starts to judge another learner's progress on its own."""
        return replace(self.rescored(generation), started_in=generation, latest=self.latest)

    def narrowed(self) -> Self:
        return replace(self, narrowings=self.narrowings + 1)

    def restarted(self, generation: int) -> Self:
        return type(self)(self.restarts + 1, started_in=generation, improved_in=generation)

    def header(self) -> StagnationHeader:
        return StagnationHeader(
            restarts=self.restarts,
            latest=_stored_return(self.latest),
            to_beat=_stored_return(self.to_beat),
            started_in=self.started_in,
            improved_in=self.improved_in,
            narrowings=self.narrowings,
            at_last_migration=_stored_return(self.at_last_migration),
            retired=self.retired,
        )

    @classmethod
    def from_header(cls, header: StagnationHeader) -> Self:
        return cls(
            restarts=header["restarts"],
            latest=_restored_return(header["latest"]),
            to_beat=_restored_return(header["to_beat"]),
            started_in=header["started_in"],
            improved_in=header["improved_in"],
            narrowings=header["narrowings"],
            at_last_migration=_restored_return(header["at_last_migration"]),
            retired=header["retired"],
        )
