"""Gives each rank its device. A rank has the GPU of its own number on its machine."""

import contextlib
from contextlib import AbstractContextManager
from dataclasses import replace

import torch

from neuroevo.errors import UserError
from neuroevo.evaluation.selection import named_device, open_simulator
from neuroevo.evaluation.simulator import Simulator, SimulatorRequest
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.system.console import counted, quietly, say
from neuroevo.tasks.jax_setup import jax_confined_to


def _own_gpu(device: str, group: ProcessGroup) -> int | None:
    """The only GPU that this rank may use, if there is one."""
    if device == "cpu":
        return None
    if device == "auto":
        return group.local_rank if group.local_size <= torch.cuda.device_count() else None

    named = named_device(device)
    names_one_gpu = ":" in device
    gpus = 1 if names_one_gpu else torch.cuda.device_count()
    if group.local_size > gpus:
        raise UserError(
            f"{group.local_size} ranks on this machine need a GPU each, "
            f"and --device {device} has {gpus}"
        )
    return named.index if names_one_gpu else group.local_rank


def jax_on_own_device(device: str, group: ProcessGroup) -> AbstractContextManager[None]:
    """JAX opens its devices once per process, and would open every GPU.

    A lone run leaves it so unless it names a GPU, since its script may go on to another device.
    """
    if group.size > 1:
        return jax_confined_to(_own_gpu(device, group))
    _, _, gpu = device.partition(":")
    return jax_confined_to(int(gpu)) if gpu else contextlib.nullcontext()


def open_for_rank(request: SimulatorRequest, group: ProcessGroup) -> Simulator:
    """Opens a rank's simulator. Under --device auto, all ranks take their GPUs or none does."""
    if group.size == 1:
        return open_simulator(request)
    is_auto = request.device == "auto"
    gpu = _own_gpu(request.device, group)
    device = "auto" if is_auto else f"cuda:{gpu}"
    if gpu is None:
        device = "cpu"
        if is_auto and (gpus := torch.cuda.device_count()):
            say(
                f"{group.local_size} ranks cannot share {counted(gpus, 'GPU')}, so they use the CPU"
            )
    simulator = open_simulator(replace(request, device=device, gpu=gpu))
    on_gpu = simulator.device.type == "cuda"
    if is_auto and not all(group.all_gather(on_gpu)) and on_gpu:  # machines differ
        say("not every rank would gain from a GPU, so all use the CPU")
        with quietly():
            return open_simulator(replace(request, device="cpu"))
    if on_gpu:
        torch.cuda.set_device(simulator.device)
    return simulator
