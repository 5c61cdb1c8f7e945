"""Check the installation: versions, the compiler, kernels and GPUs."""

import importlib.util
import platform
from collections.abc import Callable

from neuroevo.cli.flags import Parser
from neuroevo.errors import TrainingError, UserError
from neuroevo.system.console import counted, quietly
from neuroevo.system.resources import usable_cores, usable_memory

# Each extra, and a module that it brings.
EXTRAS = {
    "box2d": "Box2D",
    "export": "onnx",
    "jax": "brax",
    "warp": "mujoco_warp",
    "wandb": "wandb",
    "sklearn": "sklearn",
}


def add_arguments(parser: Parser) -> None:
    """Adds nothing, since the command has no arguments."""


def _compare_with_gymnasium(device: str) -> str:
    """Builds and runs the kernels of a real rollout."""
    import numpy as np

    from neuroevo.controllers.formulas import TreePolicy
    from neuroevo.playback.replay import replay
    from neuroevo.tasks.catalog import open_task
    from neuroevo.trees.text import parse_tree

    task = open_task("Pendulum-v1", {}, 20)
    task.close()
    policy = TreePolicy(task.info, {}, [parse_tree("tanh(x1) - x2 / 4")])
    fused = replay(policy, episodes=4, sim="fused", device=device).returns
    stock = replay(policy, episodes=4, sim="gymnasium").returns
    if not np.allclose(fused, stock, rtol=1e-3):
        raise TrainingError(f"the fused kernel scored {fused} where Gymnasium scored {stock}")
    return "built, ran and agreed with Gymnasium"


def _machine() -> str:
    memory = f"{usable_memory() / 2**30:.0f} GiB"
    return f"{platform.system()} {platform.machine()}, {counted(usable_cores(), 'core')}, {memory}"


def _extras() -> str:
    return ", ".join(
        f"{name} {'yes' if importlib.util.find_spec(module) else 'no'}"
        for name, module in EXTRAS.items()
    )


def _gpu_checks() -> dict[str, Callable[[], object]]:
    import torch

    from neuroevo.kernels import cards, nvrtc

    if not torch.cuda.is_available():
        found = "none seen" if torch.version.cuda else "none; this build of torch has no CUDA"
        return {"gpus": lambda: found}
    names = ", ".join(map(torch.cuda.get_device_name, range(torch.cuda.device_count())))
    gpu = torch.cuda.current_device()
    objection = cards.objection_to(gpu)
    if objection:
        return {"gpus": lambda: f"{names}; --device auto takes the CPU: {objection}"}
    return {
        "gpus": lambda: names,
        "nvrtc": lambda: f"{nvrtc.version()}, building for {cards.architecture_of(gpu)}",
        "cuda kernels": lambda: _compare_with_gymnasium("cuda"),
    }


def run() -> int:
    from neuroevo.kernels.cache import cache_folder
    from neuroevo.kernels.compiler import find_compiler
    from neuroevo.system.versions import versions

    checks: dict[str, Callable[[], object]] = {
        "versions": lambda: ", ".join(f"{name} {version}" for name, version in versions().items()),
        "machine": _machine,
        "extras": _extras,
        "compiler": lambda: find_compiler().version,
        "kernel cache": cache_folder,
        "cpu kernels": lambda: _compare_with_gymnasium("cpu"),
        **_gpu_checks(),
    }
    status = 0
    for name, check in checks.items():
        try:
            with quietly():
                print(f"{name:<13} {check()}")
        except (UserError, TrainingError, OSError) as error:
            print(f"{name:<13} FAILED: {error}")
            status = 1
    return status
