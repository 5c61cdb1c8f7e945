"""`--device auto` weighs the two devices' times for the whole of the work."""

import importlib.util
from dataclasses import replace
from types import SimpleNamespace

import pytest

import neuroevo
from neuroevo.controllers.policy_file import settings_of
from neuroevo.evaluation.selection import choose, estimate
from neuroevo.evaluation.selection.estimate import Length, Machine
from neuroevo.kernels import cache, cpu, nvrtc
from neuroevo.kernels.compiler import Compiler
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.settings.registry import SIMULATORS
from neuroevo.settings.resolve import new_config
from neuroevo.tasks.catalog import open_task
from neuroevo.training.startup.plan import make_plan
from support.cards import pretend_gpus
from support.workloads import kernels_of

LINEAR = {"algo": "pgpe", "policy": "linear", "episodes": 1}


@pytest.fixture
def chosen(monkeypatch, tmp_path):
    """The simulator and the device of a run, on a machine with an H200 and an empty cache."""
    pretend_gpus(monkeypatch)
    monkeypatch.setenv("NEUROEVO_CACHE", str(tmp_path / "cache"))

    def plan(env, threads=16, **settings):
        config = new_config({"env": env} | settings, {}, settings_of)
        with cpu.using_threads(threads):
            resolved = make_plan(config, open_task(env, {}, None), ProcessGroup()).config
        return f"{resolved.sim} on {resolved.device}"

    return plan


@pytest.mark.parametrize(
    ("operations", "worlds", "steps", "gpu_rate", "core_rate"),
    [  # from docs/performance.md
        (131, 256 * 16, 200, 218e6, 50e6),
        (131, 131_072 * 16, 200, 8.0e9, 50e6),
        (26_768, 128, 1000, 3.5e6, 1.4e6),
        (26_768, 1024, 1000, 27e6, 1.4e6),
        (26_768, 32_768, 1000, 374e6, 1.4e6),
        (32_362, 32_768, 1000, 51e6, 0.5e6),
        (19_176, 65_536, 584, 106e6, 0.52e6),
        (98_703, 65_536, 200, 8.9e6, 94e3),
    ],
)
def test_the_gain_over_a_core_is_near_the_measured_one(
    operations, worlds, steps, gpu_rate, core_rate
):
    pace = replace(
        SIMULATORS["fused"].pace,
        core_step_seconds=operations * estimate.CORE_SECONDS_PER_OPERATION,
    )
    seconds = estimate.generation_seconds(pace, worlds, steps, Machine(1, 132))
    assert 1 / 3 < (seconds.cpu / seconds.gpu) / (gpu_rate / core_rate) < 3


@pytest.mark.parametrize(
    ("env", "settings", "device"),
    [
        ("CartPole-v1", {}, "cpu"),
        ("Pendulum-v1", {"population": 16384, "episodes": 16, "generations": 300}, "cuda:0"),
        ("Pendulum-v1", {"population": 16384, "episodes": 16, "generations": 2}, "cpu"),
        ("HalfCheetah-v5", {}, "cpu"),
        ("HalfCheetah-v5", {"preset": "gpu"}, "cuda:0"),
        ("HalfCheetah-v5", {"preset": "gpu", "max_env_steps": 10**7}, "cpu"),
        ("HalfCheetah-v5", {"preset": "gpu", "time_limit": 1}, "cpu"),
        ("HalfCheetah-v5", {"preset": "gpu", "time_limit": 60}, "cuda:0"),
        ("HalfCheetah-v5", {"preset": "gpu", "target": 9000}, "cuda:0"),
        ("HalfCheetah-v5", LINEAR | {"population": 512}, "cpu"),
        ("HalfCheetah-v5", LINEAR | {"population": 512, "threads": 2}, "cuda:0"),
        ("HalfCheetah-v5", LINEAR | {"population": 512, "islands": 8}, "cuda:0"),
    ],
)
@pytest.mark.slow
def test_a_gpu_is_taken_for_work_that_is_wide_and_long(env, settings, device, chosen):
    assert chosen(env, **settings) == f"fused on {device}"


def test_a_small_card_loses_to_many_cores(chosen, monkeypatch):
    assert chosen("HalfCheetah-v5", threads=64, preset="gpu") == "fused on cuda:0"
    pretend_gpus(monkeypatch, multiprocessors=16)
    assert chosen("HalfCheetah-v5", threads=64, preset="gpu") == "fused on cpu"


def test_a_cached_kernel_costs_no_time(chosen, monkeypatch):
    short = {"preset": "gpu", "generations": 7}
    assert chosen("HalfCheetah-v5", **short) == "fused on cpu"
    assert not list(cache.cache_folder().glob("rollout*"))

    with monkeypatch.context() as patch:  # the same looks, but now they may build
        patch.setattr(nvrtc, "build", lambda kernel, architecture: nvrtc.Build(b"binary", ""))
        patch.setattr(Compiler, "build", lambda compiler, source: b"library")
        patch.setattr(estimate, "is_cached", lambda fetch: fetch().exists())
        chosen("HalfCheetah-v5", **short)
    assert chosen("HalfCheetah-v5", **short) == "fused on cuda:0"


@pytest.mark.parametrize("algo", ["pgpe", "gp"])
def test_the_kernel_that_is_looked_for_is_the_one_that_runs(algo, train, monkeypatch):
    pretend_gpus(monkeypatch)
    looked_for = []
    monkeypatch.setattr(
        estimate, "_gpu_compile_seconds", lambda kernel, gpu: looked_for.append(kernel) or 60
    )
    launched = kernels_of(monkeypatch, lambda: train(algo=algo, generations=1))
    assert looked_for == [kernel for kernel in launched if kernel.name == "rollout"]
    assert estimate._cpu_compile_seconds(looked_for[0]) == 0


def test_warp_is_taken_when_it_repays_its_compile_time(chosen, monkeypatch):
    only_warp = SimpleNamespace(find_spec={"mujoco_warp": importlib.util}.get)
    monkeypatch.setattr(choose, "importlib", SimpleNamespace(util=only_warp))
    wide = LINEAR | {"population": 8192}
    assert chosen("Pusher-v5", **wide, generations=100) == "warp on cuda:0"
    assert chosen("Pusher-v5", **wide, generations=1, training_horizon=50) == "mujoco on cpu"
    assert chosen("Pusher-v5") == "mujoco on cpu"
    assert chosen("Pusher-v5", sim="warp") == "warp on cuda:0"


def test_an_evaluator_is_taken_to_be_called_many_times(monkeypatch):
    pretend_gpus(monkeypatch)
    with neuroevo.Evaluator("HalfCheetah-v5", preset="gpu", threads=16) as evaluator:
        assert str(evaluator.device) == "cuda:0"


def test_ranks_share_out_the_env_steps():
    config = new_config({"env": "CartPole-v1", "max_env_steps": 800}, {}, settings_of)
    assert Length.of_run(config, ranks=8).env_steps == 100
