"""How a fit searches: with which settings, where, and for how long."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch

from neuroevo.algorithms.genetic.gp import GeneticProgramming
from neuroevo.algorithms.genetic.gp_settings import GPSettings
from neuroevo.errors import UserError
from neuroevo.evaluation.selection import named_device
from neuroevo.kernels import cards
from neuroevo.settings.groups import require_device_name
from neuroevo.system import clock
from neuroevo.system.resources import usable_memory

BYTES_PER_NODE = 32  # for the parents, their children and the lowered programs


def choose_device(name: str) -> torch.device:
    """Resolves auto, cpu, cuda or cuda:N. Auto takes a GPU if there is a usable one."""
    require_device_name(name)
    if name == "auto":
        has_gpu = torch.cuda.is_available() and not cards.objection_to(torch.cuda.current_device())
        name = "cuda" if has_gpu else "cpu"
    return named_device(name)


@dataclass(frozen=True)
class Plan:
    """A plan whose population would not fit in the device's memory is refused."""

    settings: GPSettings
    device: torch.device
    generations: float  # the most for each view of the columns; it may be infinite
    deadline: float  # on `system.clock`

    def __post_init__(self) -> None:
        if self.device.type == "cuda":
            available = torch.cuda.get_device_properties(self.device).total_memory
        else:
            available = usable_memory()
        settings = self.settings
        nodes = settings.max_nodes + 1
        member_bytes = BYTES_PER_NODE * nodes + settings.extra_bytes(2 * nodes, 1, 1)
        most = math.floor(0.8 * available / member_bytes)
        if settings.population > most:
            raise UserError(
                f"population={settings.population:,} is too large: the {available / 2**30:.1f} GiB "
                f"of memory on {self.device} hold at most {most:,} trees of "
                f"max_nodes={settings.max_nodes}"
            )

    def start_search(self, features: int, seed: int) -> GeneticProgramming:
        return GeneticProgramming(features, seed=seed, device=self.device, **self.settings.values())

    def share_time(self, parts: int) -> Self:
        """Returns the plan of the first of several searches that share the time left equally."""
        now = clock.now()
        return replace(self, deadline=now + (self.deadline - now) / parts)
