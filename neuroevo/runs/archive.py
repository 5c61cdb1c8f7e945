"""The policies that a run reports as its archive: cells, a Pareto front, or the best one alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from neuroevo.errors import UserError
from neuroevo.runs.folder import BEST
from neuroevo.runs.formats.container import MALFORMED, read_container, write_container
from neuroevo.runs.formats.schema import (
    ArchiveHeader,
    Arrays,
    LayoutHeader,
    PolicyHeader,
    Stored,
    prefixed,
    under,
)
from neuroevo.runs.policies import RecordedPolicy, read_front
from neuroevo.settings.registry import ALGORITHMS
from neuroevo.system.console import counted
from neuroevo.system.numbers import return_text

ARCHIVE = "archive.safetensors"
MOST_EXACT_OBJECTIVES = 4  # of a hypervolume, whose cost grows exponentially with them


def archive_metrics(layout: LayoutHeader, values: np.ndarray) -> dict[str, float]:
    """Takes each elite's return and measures of the layout, as [elites, 1 + measures]."""
    if "cells" in layout:
        return {
            "coverage": len(values) / math.prod(layout["cells"]),
            "qd_score": float((values[:, 0] - layout["reference"][0]).clip(0).sum()),
        }
    signs = np.where([True, *layout["maximized"]], -1, 1)
    return {"hypervolume": _volume_below_zero((values - layout["reference"]) * signs)}


def _volume_below_zero(costs: np.ndarray) -> float:
    import moocore

    origin = np.zeros(costs.shape[1])
    sides = -costs.min(0)
    if len(origin) <= MOST_EXACT_OBJECTIVES or (sides <= 0).any():
        return moocore.hypervolume(costs, origin)
    # The estimate samples directions, so it is accurate only where all sides are alike.
    return moocore.hv_approx(costs / sides, origin, nsamples=2**12) * float(sides.prod())


def _stacked(policies: Sequence[Arrays]) -> Arrays:
    """Stacks each array of the policies. Formulas differ in length, and end in zeros."""
    arrays = {}
    for name, first in policies[0].items():
        shape = np.max([each[name].shape for each in policies], 0).astype(int)
        arrays[name] = np.zeros((len(policies), *shape), first.dtype)
        for index, each in enumerate(policies):
            arrays[name][index, ...][tuple(map(slice, each[name].shape))] = each[name]
    return arrays


@dataclass(frozen=True)
class SavedArchive:
    """Entry 0 has the highest return. Each array has a row for each entry."""

    policy: PolicyHeader  # what all entries share
    policy_arrays: Arrays
    returns: np.ndarray
    measures: Arrays
    layout: LayoutHeader
    episodes: int  # new ones that the scores are from; 0 if they are those of the search

    @classmethod
    def of(cls, policies: Sequence[RecordedPolicy], **scores: Any) -> Self:
        return cls(
            policies[0].stored().header, _stacked([each.arrays() for each in policies]), **scores
        )

    def with_details(self, details: Mapping[str, Any]) -> Self:
        policy = self.policy.copy()
        policy["details"] = {**policy["details"], **details}
        return replace(self, policy=policy)

    def __len__(self) -> int:
        return len(self.returns)

    def stored_policy(self, entry: int) -> Stored[PolicyHeader]:
        details = self.policy["details"] | {"eval_return": float(self.returns[entry])}
        arrays = {name: each[entry, ...].copy() for name, each in self.policy_arrays.items()}
        return Stored(arrays, self.policy | {"details": details})

    @property
    def values(self) -> np.ndarray:
        """Each entry's return, and the measures that `layout` names, as [entries, 1 + measures]."""
        columns = dict(self.measures)
        for name, each in self.measures.items():
            elements = enumerate(each.reshape(len(self), -1).T)
            columns |= {f"{name}/{index}": column for index, column in elements}
        return np.column_stack([self.returns, *(columns[each] for each in self.layout["measures"])])

    @property
    def metrics(self) -> dict[str, float]:
        """Empty unless a search for many answers made it."""
        return archive_metrics(self.layout, self.values) if self.layout["reference"] else {}

    def describe(self) -> str:
        """Says in a line how many entries there are, and what they come to."""
        metrics = self.metrics
        parts = [f"{len(self):,} {'entry' if len(self) == 1 else 'entries'}"]
        if "coverage" in metrics:
            parts += [f"coverage {metrics['coverage']:.1%}", f"QD score {metrics['qd_score']:,.0f}"]
        elif metrics:
            parts.append(f"hypervolume {return_text(metrics['hypervolume'])}")
        if metrics:
            new = f"on {counted(self.episodes, 'new episode')}"
            parts.append(new if self.episodes else "not yet scored again")
        return ", ".join(parts)

    def save(self, folder: Path) -> None:
        arrays = prefixed("policy/", self.policy_arrays) | prefixed("measures/", self.measures)
        header = ArchiveHeader(policy=self.policy, layout=self.layout, episodes=self.episodes)
        write_container(
            folder / ARCHIVE, "archive", Stored(arrays | {"returns": self.returns}, header)
        )


def _of_policy_files(files: Sequence[Path], measures: Arrays) -> SavedArchive:
    policies = [read_container(file, "policy") for file in files]
    header = policies[0].header
    shared = {
        name: value
        for name, value in header["details"].items()
        if all(each.header["details"].get(name) == value for each in policies)
    }
    return SavedArchive(
        policy=header | {"details": shared},
        policy_arrays=_stacked([each.arrays for each in policies]),
        returns=np.array(
            [each.header["details"].get("eval_return", math.nan) for each in policies]
        ),
        measures=measures,
        layout=LayoutHeader(
            measures=list(measures), reference=[], maximized=[False] * len(measures)
        ),
        episodes=0,
    )


def read_archive(folder: Path) -> SavedArchive | None:
    """Reads a run's archive. Most algorithms keep a front of return against nodes, or the best."""
    file = folder / ARCHIVE
    if file.exists():
        try:
            arrays, header = read_container(file, "archive")
            parts = (under("policy/", arrays), arrays["returns"], under("measures/", arrays))
            archive = SavedArchive(header["policy"], *parts, header["layout"], header["episodes"])
            archive.stored_policy(len(archive.values) - 1)  # only to check its arrays
        except MALFORMED as error:
            raise UserError(
                f"cannot read the archive ({error}); `neuroevo resume` writes it again"
            ) from None
        return archive
    if (folder / BEST).exists():
        algo = read_container(folder / BEST, "policy").header["details"].get("algo")
        if algo in ALGORITHMS and ALGORITHMS[algo].settings.SHARES_AN_ARCHIVE:
            raise UserError(f"{file} is missing; `neuroevo resume` writes it again")
    front = read_front(folder)[::-1]
    if front:
        nodes = np.array([entry["nodes"] for entry in front], float)
        return _of_policy_files(
            [folder / "front" / Path(each["policy"]).name for each in front], {"nodes": nodes}
        )
    return _of_policy_files([folder / BEST], {}) if (folder / BEST).exists() else None
