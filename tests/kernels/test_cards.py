"""Which cards the kernels take, and what is built for them."""

import functools
import re
import sys
from types import SimpleNamespace

import pytest
import torch

from neuroevo import UserError
from neuroevo.kernels import cards, nvrtc
from support.cards import pretend_gpus
from support.workloads import kernels_of, transition

LONG_RUN = ("train", "Pendulum-v1", "--population", 64, "--episodes", 64, "--target=-1e9")


@pytest.mark.parametrize(
    ("capability", "architecture"),
    [((7, 5), "sm_75"), ((9, 0), "sm_90"), ((10, 3), "compute_100"), ((14, 0), "compute_120")],
)
def test_a_card_newer_than_nvrtc_gets_ptx(capability, architecture, monkeypatch):
    pretend_gpus(monkeypatch, capability=capability)
    assert cards.architecture_of(0) == architecture
    assert cards.objection_to(0) is None


def test_a_card_older_than_nvrtc_is_refused(monkeypatch):
    pretend_gpus(monkeypatch, capability=(6, 1))
    with pytest.raises(UserError, match=r"compute capability 6\.1; use --device cpu"):
        cards.architecture_of(0)


def test_ptx_leaves_the_driver_nothing_to_contract(monkeypatch):
    """The driver may fuse a multiplication and an addition unless they name their rounding."""
    pytest.importorskip("cuda.bindings")
    launched = kernels_of(monkeypatch, functools.partial(transition, "Pendulum-v1"))
    kernel = next(each for each in launched if each.name == "transition")
    ptx = nvrtc.cubin_for(kernel, nvrtc.architecture_for(99, 0)).read_bytes()
    assert b".entry kernel" in ptx and ptx.endswith(b"\0")
    assert b"mul.rn.f32" in ptx
    assert not re.search(rb"\b(mul|add|sub)\.f(32|64)", ptx)


def without_bindings(name):
    raise UserError("the GPU kernels need cuda-bindings")


@pytest.mark.parametrize(
    ("owner", "name", "value", "reason"),
    [
        (torch.version, "hip", "7.0", "this build of torch is for ROCm"),
        (torch.cuda, "get_device_capability", lambda gpu: (7, 0), "capability 7.0"),
        (cards, "sys", SimpleNamespace(platform="win32"), "have not run on Windows"),
        (nvrtc, "bindings", without_bindings, "need cuda-bindings"),
    ],
    ids=["rocm", "old", "windows", "no-nvrtc"],
)
def test_auto_takes_the_cpu_and_says_why(owner, name, value, reason, cli, monkeypatch):
    pretend_gpus(monkeypatch)
    monkeypatch.setattr(owner, name, value)
    err = cli(*LONG_RUN, "--eval-every", 1).err
    assert err.count("--device auto takes the CPU") == 1 and reason in err
    assert "simulator fused on cpu" in err
    assert reason in cli("doctor").out


def test_bindings_without_their_library_count_as_missing(monkeypatch):
    def load_library():
        raise RuntimeError('Failure finding "libnvrtc.so"')

    real_bindings = nvrtc.bindings
    pretend_gpus(monkeypatch)
    monkeypatch.setattr(nvrtc, "bindings", real_bindings)
    module = SimpleNamespace(nvrtcVersion=load_library, nvrtcGetSupportedArchs=load_library)
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", module)
    assert "pip install cuda-bindings nvidia-cuda-nvrtc" in cards.objection_to(0)


def test_cuda_on_rocm_is_refused(cli, monkeypatch):
    pretend_gpus(monkeypatch)
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert "ROCm" in cli("train", "CartPole-v1", "--device", "cuda", status=2).err
