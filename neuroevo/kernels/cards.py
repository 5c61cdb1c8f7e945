"""What the kernels need to know of a GPU, and whether it suits them."""

import sys

import torch

from neuroevo.errors import UserError
from neuroevo.kernels import nvrtc

OLDEST_CAPABILITY = (7, 5)
NOT_NVIDIA = "the GPU kernels need an NVIDIA card, and this build of torch is for ROCm"


def architecture_of(gpu: int) -> str:
    """Returns the architecture that NVRTC builds for this GPU."""
    return nvrtc.architecture_for(*torch.cuda.get_device_capability(gpu))


def objection_to(gpu: int) -> str | None:
    """Says why a GPU that torch sees should not be taken unless the user asks for it."""
    if torch.version.hip:
        return NOT_NVIDIA
    if sys.platform == "win32":
        return "the GPU kernels have not run on Windows"
    major, minor = torch.cuda.get_device_capability(gpu)
    if (major, minor) < OLDEST_CAPABILITY:
        oldest = ".".join(map(str, OLDEST_CAPABILITY))
        return (
            f"{torch.cuda.get_device_name(gpu)} has compute capability {major}.{minor}, "
            f"and the GPU kernels need {oldest}"
        )
    try:
        architecture_of(gpu)
    except UserError as error:
        return str(error)
    return None
