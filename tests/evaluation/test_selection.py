"""`--device auto` takes a GPU for work that is both wide and long."""

import importlib.util
from types import SimpleNamespace

import pytest

import neuroevo
from neuroevo.controllers.policy_file import settings_of
from neuroevo.evaluation import selection
from neuroevo.kernels import cpu
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.physics.support import blockers
from neuroevo.settings.resolve import new_config
from neuroevo.tasks.catalog import open_task
from neuroevo.training.startup.plan import plan_run
from neuroevo.training.startup.request import OwnObjects
from support.cards import pretend_gpus

LINEAR = {"algo": "pgpe", "policy": "linear", "episodes": 1}


@pytest.fixture
def chosen(monkeypatch):
    """The simulator and the device of a run, on a machine with an H200."""
    pretend_gpus(monkeypatch)

    def plan(env, threads=16, **settings):
        config = new_config({"env": env} | settings, {}, settings_of)
        with cpu.using_threads(threads):
            resolved = plan_run(
                config, open_task(env, {}, None), ProcessGroup(), OwnObjects()
            ).config
        return f"{resolved.sim} on {resolved.device}"

    return plan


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


def test_warp_is_taken_when_it_repays_its_compile_time(chosen, monkeypatch):
    only_warp = SimpleNamespace(find_spec={"mujoco_warp": importlib.util}.get)
    monkeypatch.setattr(selection, "importlib", SimpleNamespace(util=only_warp))
    monkeypatch.setattr("neuroevo.evaluation.lockstep.warp.WarpWorlds", lambda *arguments: None)
    monkeypatch.setattr(blockers, "MAX_DOFS", 10)  # so that it does not fuse
    wide = LINEAR | {"population": 8192}
    assert chosen("Pusher-v5", **wide, generations=100) == "warp on cuda:0"
    assert chosen("Pusher-v5", **wide, generations=1, training_horizon=50) == "mujoco on cpu"
    assert chosen("Pusher-v5") == "mujoco on cpu"
    assert chosen("Pusher-v5", sim="warp") == "warp on cuda:0"


def test_an_evaluator_is_taken_to_be_called_many_times(monkeypatch):
    pretend_gpus(monkeypatch)
    with neuroevo.Evaluator("HalfCheetah-v5", preset="gpu", threads=16) as evaluator:
        assert str(evaluator.device) == "cuda:0"


def test_ranks_share_out_the_env_steps(monkeypatch):
    pretend_gpus(monkeypatch, 2)
    flags = {"env": "HalfCheetah-v5", "preset": "gpu", "max_env_steps": 4 * 10**7}
    config = new_config(flags, {}, settings_of)
    devices = []
    for group in (ProcessGroup(), ProcessGroup(0, 2, 0, 2)):
        group.all_gather = lambda own: [own]
        with cpu.using_threads(16):
            task = open_task(config.env, {}, None)
            devices.append(plan_run(config, task, group, OwnObjects()).device.type)
    assert devices == ["cuda", "cpu"]
