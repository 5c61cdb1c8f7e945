"""An archive of policies whose scores are noisy.

An entry's score is its mean over all the episodes that it has played. A newcomer that seems better
than the elite in its place is a challenger: it plays again until it has fallen behind, or has
played enough to take the place. Elites play again too, so no lucky score lasts.
"""

import abc
import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from neuroevo.algorithms.base import State
from neuroevo.errors import UserError
from neuroevo.kernels.transfer import download, upload
from neuroevo.runs.formats.schema import LayoutHeader, prefixed, under

CHALLENGERS_SHARE = 0.7  # of the retests, at most; the others are for the elites


class Scores(NamedTuple):
    """What some policies' episodes came to, on the host."""

    episodes: np.ndarray  # int64 [policies]
    means: np.ndarray  # float64 [policies, 1 + measures]: the return first; NaN after a failure
    squares: np.ndarray  # the means of their squares

    def at(self, places: Any) -> "Scores":
        return Scores(*(array[places] for array in self))

    @classmethod
    def joined(cls, parts: Sequence["Scores"]) -> "Scores":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def merged(self, more: "Scores") -> "Scores":
        """Takes in further episodes of the same policies."""
        episodes = self.episodes + more.episodes
        weights = (more.episodes / episodes)[:, None]
        pairs = zip(self[1:], more[1:], strict=True)
        return Scores(episodes, *(old + weights * (new - old) for old, new in pairs))

    @property
    def worked(self) -> np.ndarray:
        return np.isfinite(self.squares).all(1)

    @property
    def deviations(self) -> np.ndarray:
        """The standard deviation from episode to episode."""
        return np.sqrt((self.squares - self.means**2).clip(0))


class Selection(NamedTuple):
    """The places of the policies that an archive keeps."""

    elites: np.ndarray
    challengers: np.ndarray  # which all play in the next generation
    others: np.ndarray


class Container(abc.ABC):
    """The rule by which an archive keeps entries: cells, or a Pareto front. It never changes."""

    names: tuple[str, ...]  # of the measures that it goes by

    @property
    @abc.abstractmethod
    def capacity(self) -> int:
        """The most entries that it keeps, apart from the challengers."""

    @abc.abstractmethod
    def fitted(self, means: np.ndarray) -> Self:
        """Returns it with any bounds that it must find, given a generation's scores."""

    @abc.abstractmethod
    def select(self, scores: Scores, trust: np.ndarray, room: int) -> Selection:
        """Chooses the entries, with at most `room` challengers.

        `trust` is 1 for an entry that has played enough episodes, and else its share of those.
        """

    @abc.abstractmethod
    def parents(
        self, means: np.ndarray, elites: int, count: int, random: np.random.Generator
    ) -> np.ndarray:
        """Draws places among these entries, of which the first are the `elites`."""

    @abc.abstractmethod
    def steer(
        self, scores: Scores, fitness: np.ndarray, emitters: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns what emitters should raise: each member's merit, and the niche that it is in.

        `emitters` has each member's emitter. A niche is below `capacity`, or -1 for its own.
        """

    @abc.abstractmethod
    def reported(self, scores: Scores) -> np.ndarray:
        """Returns the places of the entries that are the answer, if these scores are final."""

    @abc.abstractmethod
    def header(self) -> LayoutHeader:
        """Describes it for the archive's file."""

    @abc.abstractmethod
    def state(self) -> State:
        """Returns what `fitted` has found."""

    @abc.abstractmethod
    def restored(self, state: State) -> Self: ...


class Archive:
    """The policies stay on the device, in `store`. Only their scores are on the host.

    A newcomer is written to a row that no entry has. So a shallow copy stays whole through the
    next `add`, and is a snapshot that costs nothing.
    """

    def __init__(
        self, container: Container, like: Sequence[Tensor], entry_episodes: int, retests: int
    ) -> None:
        """`like` has the arrays of a generation's members, with their observation scaling last."""
        self.container = container
        self.entry_episodes = entry_episodes
        self.room = int(CHALLENGERS_SHARE * retests)
        self.device = like[0].device
        rows = container.capacity + self.room + len(like[0])
        self.store = [array.new_empty(rows, *array.shape[1:]) for array in like]
        self.rows = np.zeros(0, np.int64)  # of the store: in the order of a `Selection`
        self.scores = Scores(self.rows, np.zeros((0, 0)), np.zeros((0, 0)))
        self.counts = (0, 0)  # of the elites and the challengers

    @property
    def elites(self) -> int:
        return self.counts[0]

    def __len__(self) -> int:
        return len(self.rows)

    def policies(self, places: np.ndarray) -> list[Tensor]:
        """Returns these entries' arrays, with the observation scaling that each was scored with."""
        rows = upload(self.rows[places], self.device)
        return [array.index_select(0, rows) for array in self.store]

    def to_retest(self, count: int) -> np.ndarray:
        """Returns the places of the challengers, and then of elites and of the others in turn.

        Of those, the ones that have played least come first.
        """
        elites, challengers, others = np.split(np.arange(len(self)), np.cumsum(self.counts))
        queues = [
            each[np.argsort(self.scores.episodes[each], kind="stable")] for each in (elites, others)
        ]
        turns = np.argsort(np.concatenate([np.arange(len(each)) for each in queues]), kind="stable")
        return np.concatenate([challengers, np.concatenate(queues)[turns]])[:count]

    def add(self, members: Sequence[Tensor], played: Scores, places: np.ndarray) -> None:
        """Takes a generation. `places` has each member's place if it is an entry, and else -1."""
        is_free = np.ones(len(self.store[0]), bool)
        is_free[self.rows] = False
        free_rows = np.flatnonzero(is_free)[: len(places)]
        for array, values in zip(self.store, members, strict=True):
            array.index_copy_(0, upload(free_rows, self.device), values)

        is_new = places < 0
        rows = np.concatenate([self.rows, free_rows[is_new]])
        scores = Scores.joined([self.scores, played.at(is_new)]) if len(self) else played
        retested = places[~is_new]
        for column, merged in zip(
            scores, scores.at(retested).merged(played.at(~is_new)), strict=True
        ):
            column[retested] = merged
        rows, scores = rows[scores.worked], scores.at(scores.worked)  # a failure ends an entry

        # Without retests, no entry would ever be trusted.
        trust = np.minimum(scores.episodes / (self.entry_episodes if self.room else 1), 1)
        selection = self.container.select(scores, trust, self.room)
        kept = np.concatenate(selection)
        self.rows, self.scores = rows[kept], scores.at(kept)
        self.counts = (len(selection.elites), len(selection.challengers))

    def state(self) -> State:
        arrays = self.policies(np.arange(len(self)))
        return {
            **{f"store{index}": array for index, array in enumerate(arrays)},
            **{name: torch.from_numpy(array) for name, array in self.scores._asdict().items()},
            "counts": torch.tensor(self.counts),
            **prefixed("container/", self.container.state()),
        }

    def load(self, state: State) -> None:
        count = len(state["episodes"])
        for index, array in enumerate(self.store):
            saved = state[f"store{index}"]
            if saved.shape[1:] != array.shape[1:] or count > self.container.capacity + self.room:
                raise UserError("the saved archive does not fit these settings")
            array[:count] = saved.to(self.device)
        self.rows = np.arange(count)
        self.scores = Scores(*(download(state[name]) for name in Scores._fields))
        self.counts = (int(state["counts"][0]), int(state["counts"][1]))
        self.container = self.container.restored(under("container/", state))

    def snapshot(self) -> Self:
        return copy.copy(self)


def rounded_outwards(low: float, high: float) -> tuple[float, float]:
    """Rounds the ends of a range to a multiple of 1, 2 or 5 that is about a tenth of it."""
    span = (high - low) or abs(low) or 1.0
    decade = 10.0 ** np.floor(np.log10(span / 12))
    step = next(decade * each for each in (1, 2, 5, 10) if decade * each >= span / 12)
    ends = np.floor(low / step + 1e-9) * step, np.ceil(high / step - 1e-9) * step
    low, high = (float(f"{end:.12g}") + 0.0 for end in ends)
    return low, high
