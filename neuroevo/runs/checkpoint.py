"""The checkpoint: all that the next generation depends on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from neuroevo.controllers.policy import Policy
from neuroevo.controllers.policy_file import describe, rebuild
from neuroevo.errors import UserError
from neuroevo.files import load_arrays, save_arrays
from neuroevo.runs.metrics import Row

CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    row: Row | None  # the last generation's; None before the first
    islands: list[dict[str, Tensor]]
    best: Policy | None

    def save(self, folder: Path) -> None:
        arrays = {
            f"island{index}/{name}": tensor.cpu().numpy()
            for index, state in enumerate(self.islands)
            for name, tensor in state.items()
        }
        arrays |= {f"best/{name}": array for name, array in (self.best.arrays() if self.best else {}).items()}
        details = {"row": self.row, "islands": len(self.islands), "best": self.best and describe(self.best)}
        save_arrays(folder / CHECKPOINT, "checkpoint", arrays, details)

    @classmethod
    def load(cls, folder: Path) -> "Checkpoint | None":
        """None if the run has not made one yet."""
        if not (folder / CHECKPOINT).exists():
            return None
        try:
            arrays, details = load_arrays(folder / CHECKPOINT, "checkpoint")
        except UserError as error:
            raise UserError(f"{error}. Without that file, `resume` repeats the run from its start.") from None

        def part(prefix: str) -> dict[str, Any]:
            return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

        try:
            islands = [
                {name: torch.from_numpy(array).clone() for name, array in part(f"island{index}/").items()}
                for index in range(details["islands"])
            ]
            return cls(details["row"], islands, details["best"] and rebuild(part("best/"), details["best"]))
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(f"{folder / CHECKPOINT} is not a valid checkpoint: {error}") from None
