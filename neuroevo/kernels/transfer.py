"""Copies between the host and a device. Only a download waits for the device."""

import numpy as np

from neuroevo.system.lazy import Tensor, torch


def upload(array: np.ndarray, device: "torch.device") -> Tensor:
    """Sends an array to a device. Leave it unchanged: on the CPU the tensor shares its memory."""
    return torch.from_numpy(array).to(device, non_blocking=True)


def download(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()
