"""The CUDA side, proved without a GPU, and the CPU side on other platforms and compilers."""

import functools
import importlib.util
import re
import shutil

import pytest
import torch

from neuroevo.errors import TrainingError
from neuroevo.kernels import cpu, gpu, nvrtc, ops
from neuroevo.kernels.compiler import bundled_compiler
from neuroevo.kernels.source import Kernel, defines
from neuroevo.kernels.status import Command
from support.arm import emulate_arm
from support.emulator import KernelFault, emulate_cuda
from support.helpers import ROOT, few_in_ci
from support.workloads import CLASSIC, WORKLOADS, kernels_of, rollout, transition

ARCHITECTURES = ["sm_75", "sm_80", "sm_90", "sm_120"]
TARGETS = {
    "aarch64-macos": b"\xcf\xfa\xed\xfe",
    "x86_64-windows-gnu": b"MZ",
}
needs_nvrtc = pytest.mark.skipif(
    not (importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings")),
    reason="needs cuda-bindings",
)


def in_turn(kernels, turn, turns, request):
    """CI shares the kernels out among the turns. With --exhaustive, each turn has them all."""
    kernels = list(dict.fromkeys(kernels))
    return kernels if request.config.getoption("--exhaustive") else kernels[turn::turns]


def assert_identical(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert not wanted.isnan().any()
        assert torch.equal(result.cpu(), wanted)


@pytest.mark.slow
def test_the_workloads_reach_every_kernel(monkeypatch):
    launched = {kernel.name for kernel in kernels_of(monkeypatch, *WORKLOADS.values())}
    assert launched == {path.stem for path in (ROOT / "cuda").glob("*/*.cu")}


@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_emulated_cuda_gives_the_cpus_bits_under_sanitizers(name, sanitizer, monkeypatch):
    expected = WORKLOADS[name]()
    driver = emulate_cuda(monkeypatch, sanitizer)
    assert_identical(WORKLOADS[name](), expected)
    assert driver.launched and not driver.contexts


@pytest.mark.gpu
@pytest.mark.parametrize("name", WORKLOADS)
def test_a_gpu_gives_the_cpus_bits_on_any_stream(name):
    with torch.cuda.stream(torch.cuda.Stream()):
        assert_identical(WORKLOADS[name](torch.device("cuda", 0)), WORKLOADS[name]())


@pytest.mark.slow
def test_a_thread_takes_several_items_when_the_grid_is_full(monkeypatch):
    expected = WORKLOADS["trees"]()
    emulate_cuda(monkeypatch)
    monkeypatch.setattr(gpu, "_MAX_BLOCKS", 1)
    assert_identical(WORKLOADS["trees"](), expected)


PLANTED = """
#include "rollout/task.h"
namespace ne {
struct Task {
  static constexpr int STATE = %d;
  static void observe(const Lane* state, Lane* observation) { observation[0] = state[0]; }
  static Outcome step(Lane* state, const Lane*, Mask, const int*) {
    __shared__ float posted[64];
    posted[threadIdx.x] = state[0];
    %s
    return {posted[63 - threadIdx.x] + __shfl_xor_sync(0xffffffffu, state[0], 1)};
  }
};
}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sanitizer", "state", "barrier", "report"),
    [
        ("thread", 1, "__syncthreads();", None),
        ("thread", 1, "", "data race"),
        ("address", 2, "__syncthreads();", "overflow"),
    ],
)
def test_the_sanitizers_catch_planted_faults(sanitizer, state, barrier, report, monkeypatch):
    emulate_cuda(monkeypatch, sanitizer)
    values = torch.arange(64.0)
    source = defines(measures=0, observed=1) + PLANTED % (state, barrier)
    commands = torch.full((64,), Command.STEP, dtype=torch.uint8)
    flags = torch.zeros(64, dtype=torch.bool)
    results = [torch.zeros(64, 1), torch.zeros(64), flags, torch.zeros(64, 0), torch.zeros(64)]
    assets = torch.zeros(0, dtype=torch.int32)
    states = values[:, None].clone()
    run = functools.partial(
        ops.transition, source, assets, states, values[:, None], commands, results, 10
    )
    if report:
        with pytest.raises(KernelFault, match=report):
            run()
    else:
        run()
        assert torch.equal(results[1], values.flip(0) + values.view(32, 2).flip(1).flatten())


def test_a_failed_driver_call_is_an_error(monkeypatch):
    driver = emulate_cuda(monkeypatch)
    driver.cuModuleLoadData = lambda image: (209, None)
    with pytest.raises(TrainingError, match="cuModuleLoadData failed with 209"):
        transition("Pendulum-v1")
    assert not driver.contexts


@needs_nvrtc
@pytest.mark.slow
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kernel_compiles_with_nvrtc_and_without_spills(architecture, monkeypatch, request):
    rollouts = [
        functools.partial(rollout, env, kind, hidden=hidden)
        for env in CLASSIC
        for kind, hidden in (("linear", ()), ("mlp", (16,)), ("tree", ()))
    ]
    kernels = [
        each
        for each in kernels_of(monkeypatch, *WORKLOADS.values(), *rollouts)
        if each.name != "tree_data"
    ]
    with monkeypatch.context() as patch:
        emulate_cuda(patch)  # the data kernel has other shapes on a GPU
        kernels += kernels_of(
            patch, *(call for name, call in WORKLOADS.items() if name.startswith("data"))
        )
    # The longest kernel takes six times as long for the newest architecture as for the oldest.
    kernels.sort(key=lambda kernel: len(kernel.source), reverse=True)
    for kernel in in_turn(kernels, ARCHITECTURES.index(architecture), len(ARCHITECTURES), request):
        build = nvrtc.build(kernel, architecture)
        assert build.cubin.startswith(b"\x7fELF")
        if kernel.name.startswith("tree_") or "controllers/formulas.h" in kernel.specialization:
            # So there is no operand stack in local memory.
            assert " 0 bytes stack frame" in build.log, (kernel.name, build.log)
        spills = set(re.findall(r"(\d+) bytes spill", build.log))
        assert spills == {"0"} or "outcome.reward" in kernel.specialization, (
            kernel.specialization[:400],
            build.log,
        )


@needs_nvrtc
def test_nvrtc_reports_a_mistake_and_caches_a_success():
    with pytest.raises(TrainingError, match="nonsense"):
        nvrtc.build(Kernel("tally", "nonsense;\n"), "sm_90")
    assert nvrtc.cubin_for(Kernel("tally"), "sm_90") != nvrtc.cubin_for(Kernel("tally"), "sm_80")


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_every_kernel_cross_compiles(target, monkeypatch, request):
    kernels = kernels_of(monkeypatch, *WORKLOADS.values())
    for kernel in in_turn(kernels, list(TARGETS).index(target), len(TARGETS), request):
        library = bundled_compiler().build(kernel.source, target)
        assert library.startswith(TARGETS[target]) and b"kernel\0" in library


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_an_arm_processor_gives_the_same_bits(name, monkeypatch):
    expected = WORKLOADS[name]()
    launched = emulate_arm(monkeypatch)
    assert_identical(WORKLOADS[name](), expected)
    assert launched


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize(
    "name",  # g++ takes up to minutes to optimize the others
    few_in_ci(WORKLOADS, ["noise", "pgpe", "transition-pendulum", "act-recurrent", "rollout-wide"]),
)
def test_another_compiler_gives_the_same_bits(name, monkeypatch):
    expected = WORKLOADS[name]()
    monkeypatch.setenv("CXX", "g++")
    monkeypatch.setattr(cpu, "load", cpu.load.__wrapped__)
    assert_identical(WORKLOADS[name](), expected)
