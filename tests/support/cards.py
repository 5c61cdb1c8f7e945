"""Makes torch report GPUs that are not there, for the code that only chooses between devices."""

from types import SimpleNamespace

import torch

from neuroevo.kernels import nvrtc


def pretend_gpus(monkeypatch, count=1, capability=(9, 0), multiprocessors=132):
    """The result's `current` is the GPU that was last made current. NVRTC knows up to sm_120."""
    cards = SimpleNamespace(current=0)
    properties = SimpleNamespace(multi_processor_count=multiprocessors, total_memory=80e9)
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: count,
        "current_device": lambda: cards.current,
        "set_device": lambda device: setattr(cards, "current", device.index),
        "get_device_name": lambda gpu: "Pretend",
        "get_device_capability": lambda gpu: capability,
        "get_device_properties": lambda gpu: properties,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    library = SimpleNamespace(
        nvrtcVersion=lambda: (0, 0, 1),
        nvrtcGetSupportedArchs=lambda: (0, [75, 80, 90, 100, 120]),
    )
    monkeypatch.setattr(nvrtc, "bindings", {"nvrtc": library}.__getitem__)
    return cards
