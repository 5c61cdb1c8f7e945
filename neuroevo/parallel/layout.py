"""Which ranks hold which islands, and which islands send migrants to which.

Islands are logical and ranks are physical. Nothing that a run computes depends on the ranks.
"""

import functools
import math
from dataclasses import dataclass

from neuroevo.kernels.random import Key


def _part(total: int, index: int, parts: int) -> range:
    """Cuts range(total) into `parts` nearly equal ranges, and returns number `index`."""
    return range(total * index // parts, total * (index + 1) // parts)


@dataclass(frozen=True)
class Layout:
    """How `islands` islands are spread over `ranks` ranks, as the rank `rank` sees it."""

    islands: int
    ranks: int
    rank: int

    @property
    def sharded(self) -> bool:
        """Whether several ranks hold one island, each evaluating a share of its members."""
        return self.ranks > self.islands

    def holders(self, island: int) -> range:
        """Returns the ranks that hold an island. Unless `sharded`, it must be a local island."""
        if self.sharded:
            return _part(self.ranks, island, self.islands)
        return range(self.rank, self.rank + 1)

    @functools.cached_property
    def held(self) -> list[int]:
        """The islands that are local to this rank."""
        if self.sharded:
            return [island for island in range(self.islands) if self.rank in self.holders(island)]
        return list(_part(self.islands, self.rank, self.ranks))

    @property
    def is_leader(self) -> bool:
        """Whether this is the rank that evaluates its islands' champions and reports for them."""
        holders = self.holders(self.held[0])
        return self.rank == holders.start

    def share(self, island: int, chunks: int) -> slice:
        """Returns the chunks of an island that this rank evaluates. The leader has some."""
        holders = self.holders(island)
        sharing = min(len(holders), chunks)
        place = holders.index(self.rank)
        part = _part(chunks, place, sharing) if place < sharing else range(0)
        return slice(part.start, part.stop)


def _torus_neighbors(island: int, islands: int) -> list[int]:
    """Returns left, right, up and down on the squarest grid, to be taken modulo `islands`."""
    rows = max(count for count in range(1, math.isqrt(islands) + 1) if islands % count == 0)
    width = islands // rows
    column = island % width
    row_start = island - column
    return [
        row_start + (column - 1) % width,
        row_start + (column + 1) % width,
        island - width,
        island + width,
    ]


def sources(topology: str, island: int, islands: int, key: Key) -> list[int]:
    """Lists the islands that send migrants to this one. A migration's islands share one `key`."""
    if topology == "ring":
        found = [island - 1]
    elif topology == "torus":
        found = _torus_neighbors(island, islands)
    elif topology == "random":
        found = [island + 1 + int(key / island) % (islands - 1)]
    else:
        found = list(range(islands))
    return sorted({source % islands for source in found} - {island})
