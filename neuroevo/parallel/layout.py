"""Islands are logical and ranks are physical. Nothing that a run computes depends on this mapping."""

import functools
import math
from dataclasses import dataclass

from neuroevo.kernels.random import Key


def _part(total: int, index: int, parts: int) -> range:
    return range(total * index // parts, total * (index + 1) // parts)


@dataclass(frozen=True)
class Layout:
    islands: int
    ranks: int
    rank: int

    @property
    def sharded(self) -> bool:
        """Whether several ranks hold one island, each playing a share of its members."""
        return self.ranks > self.islands

    def holders(self, island: int) -> range:
        return (
            _part(self.ranks, island, self.islands)
            if self.sharded
            else range(self.rank, self.rank + 1)
        )

    @functools.cached_property
    def held(self) -> list[int]:
        if self.sharded:
            return [island for island in range(self.islands) if self.rank in self.holders(island)]
        return list(_part(self.islands, self.rank, self.ranks))

    @property
    def speaks(self) -> bool:
        """Whether this is the rank that evaluates its islands' champions and reports for them."""
        return self.holders(self.held[0])[0] == self.rank

    def share(self, island: int, members: int) -> slice:
        holders = self.holders(island)
        part = _part(members, holders.index(self.rank), len(holders))
        return slice(part.start, part.stop)


def sources(topology: str, island: int, islands: int, key: Key) -> list[int]:
    """The islands that send migrants to this one. `key` is the same for all islands of one migration."""
    if topology == "ring":
        found = [island - 1]
    elif topology == "torus":
        rows = max(count for count in range(1, math.isqrt(islands) + 1) if islands % count == 0)
        width = islands // rows
        row_start, column = island - island % width, island % width
        found = [
            row_start + (column - 1) % width,
            row_start + (column + 1) % width,
            island - width,
            island + width,
        ]
    elif topology == "random":
        found = [island + 1 + int(key / island) % (islands - 1)]
    else:
        found = list(range(islands))
    return sorted({source % islands for source in found} - {island})
