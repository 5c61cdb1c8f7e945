"""The checkpoint: all that the next generation depends on. It is by island, so any number of ranks can resume it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.controllers.policy import Policy, TreePolicy
from neuroevo.controllers.policy_file import describe, rebuild
from neuroevo.errors import UserError
from neuroevo.runs.folder import CHECKPOINT
from neuroevo.runs.front import pareto_front
from neuroevo.runs.metrics import Row
from neuroevo.system.files import checksum, load_arrays, save_arrays, under


@dataclass(frozen=True)
class IslandState:
    tensors: dict[str, Tensor]
    kept: Sequence[Policy]  # its best policy last; before that, for trees, the rest of its front

    @property
    def best(self) -> Policy | None:
        return self.kept[-1] if self.kept else None

    def pack(self) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        arrays = {f"state/{name}": tensor.cpu().numpy() for name, tensor in self.tensors.items()}
        for index, policy in enumerate(self.kept):
            arrays |= {f"policy{index}/{name}": array for name, array in policy.arrays().items()}
        return arrays, list(map(describe, self.kept))

    @classmethod
    def unpack(cls, arrays: dict[str, np.ndarray], policies: list[dict[str, Any]]) -> "IslandState":
        tensors = {name: torch.tensor(array) for name, array in under("state/", arrays).items()}
        return cls(
            tensors,
            [rebuild(under(f"policy{i}/", arrays), each) for i, each in enumerate(policies)],
        )

    def checksum(self) -> int:
        return checksum(self.pack()[0])


def kept_policies(islands: Sequence[IslandState]) -> list[Policy]:
    """The run's best policy last, and of equals the earliest; before it, for trees, the rest of the run's front."""
    policies = sorted(
        (policy for island in islands for policy in island.kept),
        key=lambda each: each.details["generation"],
    )
    if trees := [policy for policy in policies if isinstance(policy, TreePolicy)]:
        return list(pareto_front(trees))
    return [max(policies, key=lambda policy: policy.details["eval_return"])] if policies else []


@dataclass(frozen=True)
class Checkpoint:
    row: Row | None  # the last generation's; None before the first
    islands: list[IslandState]
    start: (
        Policy | None
    )  # from --init, whose file may change or go; restarts and a module's buffers need it

    def pack(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        packed = [island.pack() for island in self.islands]
        arrays = {
            f"island{index}/{name}": array
            for index, (own, _) in enumerate(packed)
            for name, array in own.items()
        }
        start_arrays, start = IslandState({}, [self.start] if self.start else []).pack()
        arrays |= {f"start/{name}": array for name, array in start_arrays.items()}
        return arrays, {
            "row": self.row,
            "start": start,
            "policies": [policies for _, policies in packed],
        }

    @classmethod
    def unpack(cls, arrays: dict[str, np.ndarray], details: dict[str, Any]) -> "Checkpoint":
        by_island: dict[str, dict[str, np.ndarray]] = {}
        for name, array in arrays.items():
            by_island.setdefault(name.partition("/")[0], {})[name.partition("/")[2]] = array
        return cls(
            details["row"],
            [
                IslandState.unpack(by_island[f"island{i}"], kept)
                for i, kept in enumerate(details["policies"])
            ],
            IslandState.unpack(by_island.get("start", {}), details["start"]).best,
        )

    def save(self, folder: Path) -> None:
        save_arrays(folder / CHECKPOINT, "checkpoint", *self.pack())

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint | None":
        """None if the run has not made one yet."""
        if not (folder / CHECKPOINT).exists():
            return None
        try:
            content = load_arrays(folder / CHECKPOINT, "checkpoint")
        except UserError as error:
            raise UserError(
                f"{error}. Without that file, `resume` repeats the run from its start."
            ) from None
        try:
            return cls.unpack(*content)
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(f"{folder / CHECKPOINT} is not a valid checkpoint: {error}") from None
