"""A population that is made of consecutive groups, such as islands."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroevo.controllers.population import Population
from neuroevo.kernels.transfer import upload
from neuroevo.system.lazy import Tensor, torch


def padded_rows(rows: Sequence[np.ndarray], device: "torch.device") -> Tensor:
    """Stacks lists of members as int64 [lists, longest], padded with -1."""
    table = np.full((len(rows), max(map(len, rows))), -1, np.int64)
    for index, row in enumerate(rows):
        table[index, : len(row)] = row
    return upload(table, device)


@dataclass(frozen=True)
class Grouping:
    """Where each group's members are, in the forms that the kernels read."""

    sizes: tuple[int, ...]
    device: "torch.device"

    @staticmethod
    @functools.lru_cache(16)
    def of(sizes: tuple[int, ...], device: "torch.device") -> "Grouping":
        """Caches by sizes, which recur in every generation, so the device gets them once."""
        return Grouping(sizes, device)

    @functools.cached_property
    def total(self) -> int:
        return sum(self.sizes)

    @functools.cached_property
    def places(self) -> list[slice]:
        edges = itertools.accumulate(self.sizes, initial=0)
        return [slice(first, end) for first, end in itertools.pairwise(edges)]

    @property
    def firsts(self) -> list[int]:
        return [place.start for place in self.places]

    def members(self, group: int) -> np.ndarray:
        place = self.places[group]
        return np.arange(place.start, place.stop)

    @functools.cached_property
    def edges(self) -> Tensor:
        """Where each group starts, and where the last ends, as int64 [groups + 1]."""
        return upload(np.array([*self.firsts, self.total], np.int64), self.device)

    @functools.cached_property
    def groups(self) -> Tensor:
        """Each member's group, as int32 [members]."""
        return upload(np.arange(len(self.sizes), dtype=np.int32).repeat(self.sizes), self.device)

    @functools.cached_property
    def rows(self) -> Tensor:
        """Each group's members, as int64 [groups, largest], padded with -1."""
        return padded_rows([self.members(group) for group in range(len(self.sizes))], self.device)


@dataclass(frozen=True)
class Groups:
    population: Population
    sizes: tuple[int, ...]
    # Under low-rank noise, each group's genome [groups, genes]. Its members are then only factors.
    shared: Tensor | None = None

    @classmethod
    def of(cls, parts: Sequence[Population]) -> "Groups":
        return cls(type(parts[0]).concatenate(parts), tuple(map(len, parts)))

    @classmethod
    def singles(cls, population: Population) -> "Groups":
        """Puts each member in a group of its own."""
        return cls(population, (1,) * len(population))

    @property
    def grouping(self) -> Grouping:
        return Grouping.of(self.sizes, self.population.arrays[0].device)

    @property
    def places(self) -> list[slice]:
        return self.grouping.places

    def parts(self) -> list[Population]:
        return [self.population[place] for place in self.places]
