"""Refuses work that would not fit in a device's memory, before any of it is allocated."""

import torch

from neuroevo.errors import UserError
from neuroevo.evaluation.simulator import Simulator
from neuroevo.settings.registry import SIMULATORS
from neuroevo.system.resources import usable_memory
from neuroevo.tasks.task import Task

USABLE_SHARE = 0.8  # of a device's memory


def require_memory(needed: int, device: torch.device, work: str, remedy: str) -> None:
    """Raises a UserError unless `needed` bytes fit. `work` is the plural subject of its text."""
    if device.type == "cuda":
        total = torch.cuda.get_device_properties(device).total_memory
    else:
        total = usable_memory()
    if needed > USABLE_SHARE * total:
        raise UserError(
            f"{work} need about {needed // 10**8 / 10:,.1f} GB of memory, and the limit is "
            f"{USABLE_SHARE:.0%} of the {total / 1e9:.1f} GB that {device} has; {remedy}"
        )


def world_bytes(task: Task, sim: str) -> int:
    """Estimates the memory of one world on the simulator `sim`, with its results and moments."""
    results = 64 + 32 * task.info.observations.inputs
    if task.definition is None:
        return results
    return results + SIMULATORS[sim].world_bytes(task.definition.model.nv)


def require_memory_for_batch(simulator: Simulator, members: int, episodes: int) -> None:
    """Raises a UserError unless one batch of these members and episodes fits."""
    genes = simulator.controller.genes
    # The caller's float64 genomes, their float32 copy, and one in the kernel's layout.
    needed = members * (16 * genes + episodes * world_bytes(simulator.task, simulator.sim))
    work = f"{genes:,} parameters"
    remedy = "use a smaller policy"
    if members * episodes > 1:
        work = f"{members:,} members x {episodes:,} episodes with {work}"
        remedy = f"evaluate fewer members or episodes at a time, or {remedy}"
    require_memory(needed, simulator.device, work, remedy)
