"""The checkpoint: all that the next generation depends on. It is by island, so any number of ranks can resume it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from neuroevo.controllers.policy import Policy
from neuroevo.controllers.policy_file import describe, rebuild
from neuroevo.errors import UserError
from neuroevo.files import checksum, load_arrays, save_arrays
from neuroevo.runs.metrics import Row

CHECKPOINT = "checkpoint.safetensors"


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


@dataclass(frozen=True)
class IslandState:
    tensors: dict[str, Tensor]
    best: Policy | None

    def pack(self) -> tuple[dict[str, np.ndarray], dict[str, Any] | None]:
        arrays = {f"state/{name}": tensor.cpu().numpy() for name, tensor in self.tensors.items()}
        if self.best is None:
            return arrays, None
        return arrays | {f"best/{name}": array for name, array in self.best.arrays().items()}, describe(self.best)

    @classmethod
    def unpack(cls, arrays: dict[str, np.ndarray], best: dict[str, Any] | None) -> "IslandState":
        tensors = {name: torch.tensor(array) for name, array in _under("state/", arrays).items()}
        return cls(tensors, rebuild(_under("best/", arrays), best) if best else None)

    def checksum(self) -> int:
        return checksum(self.pack()[0])


def best_of(islands: Sequence[IslandState]) -> Policy | None:
    """Of equals, the earliest."""
    policies = [island.best for island in islands if island.best]
    return max(
        policies, key=lambda policy: (policy.details["eval_return"], -policy.details["generation"]), default=None
    )


@dataclass(frozen=True)
class Checkpoint:
    row: Row | None  # the last generation's; None before the first
    islands: list[IslandState]

    def pack(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        packed = [island.pack() for island in self.islands]
        arrays = {
            f"island{index}/{name}": array for index, (own, _) in enumerate(packed) for name, array in own.items()
        }
        return arrays, {"row": self.row, "best": [best for _, best in packed]}

    @classmethod
    def unpack(cls, arrays: dict[str, np.ndarray], details: dict[str, Any]) -> "Checkpoint":
        by_island: dict[str, dict[str, np.ndarray]] = {}
        for name, array in arrays.items():
            by_island.setdefault(name.partition("/")[0], {})[name.partition("/")[2]] = array
        return cls(
            details["row"],
            [IslandState.unpack(by_island[f"island{i}"], best) for i, best in enumerate(details["best"])],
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
            raise UserError(f"{error}. Without that file, `resume` repeats the run from its start.") from None
        try:
            return cls.unpack(*content)
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(f"{folder / CHECKPOINT} is not a valid checkpoint: {error}") from None
