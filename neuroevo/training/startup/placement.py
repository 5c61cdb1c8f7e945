"""Gives each rank its device. A rank has the GPU of its own number on its machine."""

import contextlib
from contextlib import AbstractContextManager

import torch

from neuroevo.controllers.controller import Controller
from neuroevo.errors import UserError
from neuroevo.evaluation.selection.choose import Choice, Outlook, choose_simulator, named_device
from neuroevo.evaluation.selection.estimate import Length
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.settings.config import Config
from neuroevo.system.console import counted, quietly, say
from neuroevo.tasks.jax_setup import jax_confined_to
from neuroevo.tasks.task import Task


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


def choose_for_rank(
    config: Config, task: Task, controller: Controller, group: ProcessGroup, worlds: int
) -> Choice:
    """Every rank calls this. Under `--device auto` all take their GPUs, or none does."""

    def choose(device: str, gpu: int | None = None) -> Choice:
        outlook = Outlook(Length.of_run(config, group.size), config.normalize, gpu)
        return choose_simulator(task, controller, config.sim, device, worlds, outlook)

    if group.size == 1:
        return choose(config.device)

    gpu = _own_gpu(config.device, group)
    if gpu is None:
        gpus = torch.cuda.device_count() if config.device == "auto" else 0
        if gpus:
            say(
                f"{group.local_size} ranks cannot share {counted(gpus, 'GPU')}, so they use the CPU"
            )
        choice = choose("cpu")
    else:
        choice = choose("auto" if config.device == "auto" else f"cuda:{gpu}", gpu)

    if config.device == "auto":  # machines differ in their cards, their cores and their caches
        all_gain = all(group.all_gather(choice.device.type == "cuda"))
        if choice.device.type == "cuda" and not all_gain:
            say("not every rank would gain from a GPU, so all use the CPU")
            with quietly():
                choice = choose("cpu")
    if choice.device.type == "cuda":
        torch.cuda.set_device(choice.device)
    return choice
