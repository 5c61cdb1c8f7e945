"""Each rank keeps to its own GPU, and CPU ranks to none."""

import contextlib
from types import SimpleNamespace

import pytest
import torch

from neuroevo.controllers.policy_file import settings_of
from neuroevo.evaluation.lockstep.jax_worlds import JaxWorlds
from neuroevo.parallel.process_group import ProcessGroup
from neuroevo.settings.resolve import new_config
from neuroevo.tasks import jax_setup
from neuroevo.tasks.catalog import open_task
from neuroevo.training.startup.placement import jax_on_own_device
from neuroevo.training.startup.plan import plan_run
from neuroevo.training.startup.request import OwnObjects
from support.cards import pretend_gpus
from support.mujoco_envs import needs

UNCONFINED = {"jax_platforms": None, "jax_cuda_visible_devices": "all"}


def device_of_rank_1(device, others_gain=True, ranks=2):
    group = ProcessGroup(1, ranks, local_rank=1, local_size=ranks)
    group.all_gather = lambda own: [others_gain, own]
    settings = {"population": 65536, "episodes": 16, "generations": 10**5, "device": device}
    config = new_config({"env": "Pendulum-v1"} | settings, {}, settings_of)
    return str(plan_run(config, open_task(config.env, {}, None), group, OwnObjects()).device)


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_rank_takes_the_gpu_of_its_number(device, monkeypatch):
    cards = pretend_gpus(monkeypatch, count=2)
    assert device_of_rank_1(device) == "cuda:1"
    assert cards.current == 1


def test_under_auto_all_ranks_take_gpus_or_none_does(monkeypatch, capfd):
    cards = pretend_gpus(monkeypatch, count=2)
    assert device_of_rank_1("auto", others_gain=False) == "cpu"
    assert "not every rank would gain" in capfd.readouterr().err
    assert device_of_rank_1("auto", ranks=3) == "cpu"
    assert "3 ranks cannot share 2 GPUs" in capfd.readouterr().err
    assert cards.current == 0


@pytest.mark.slow
def test_cpu_ranks_never_ask_about_a_gpu(train, monkeypatch):
    def asked(*arguments):
        raise AssertionError("a CPU rank asked about a GPU")

    for name in ("is_available", "device_count", "current_device", "set_device", "_lazy_init"):
        monkeypatch.setattr(torch.cuda, name, asked)
    assert train(device="cpu", processes=2).settings["device"] == "cpu"


@pytest.fixture
def jax_options(monkeypatch):
    """Those of a stand-in for JAX."""
    options = dict(UNCONFINED)
    jax = SimpleNamespace(config=SimpleNamespace(values=options, update=options.__setitem__))
    monkeypatch.setattr(jax_setup, "_imported", lambda purpose: jax)
    return options


@pytest.mark.parametrize(
    ("device", "group", "changes"),
    [
        ("cuda", ProcessGroup(5, 8, 1, 4), {"jax_cuda_visible_devices": "1"}),
        ("auto", ProcessGroup(5, 8, 1, 4), {"jax_cuda_visible_devices": "1"}),
        ("auto", ProcessGroup(5, 8, 5, 8), {"jax_platforms": "cpu"}),
        ("cpu", ProcessGroup(5, 8, 1, 4), {"jax_platforms": "cpu"}),
        ("cuda:2", ProcessGroup(), {"jax_cuda_visible_devices": "2"}),
        ("cpu", ProcessGroup(), {}),
    ],
)
def test_jax_is_confined_to_the_ranks_device(device, group, changes, jax_options, monkeypatch):
    pretend_gpus(monkeypatch, count=4)
    with jax_on_own_device(device, group):
        jax_setup.import_jax("the test")
        assert jax_options == UNCONFINED | changes
    jax_setup.import_jax("a later run")
    assert jax_options == UNCONFINED


def test_the_users_own_choice_for_jax_stands(jax_options):
    jax_options["jax_cuda_visible_devices"] = "2,3"
    with jax_setup.jax_confined_to(2):
        jax_setup.import_jax("the test")
    assert jax_options["jax_cuda_visible_devices"] == "2,3"


def test_jax_is_confined_before_the_task_opens(jax_options, train, monkeypatch):
    class Opened(Exception):
        pass

    def make():
        jax_setup.import_jax("the task")
        raise Opened(jax_options["jax_cuda_visible_devices"])

    pretend_gpus(monkeypatch, count=2)
    with pytest.raises(Opened, match="1"):
        train(make, device="cuda:1")


@pytest.mark.parametrize("gpu", [pytest.param(3, marks=needs("mjx"))])
def test_jax_itself_reads_the_option(gpu):
    jax_setup.import_jax("the test").devices()  # so that later tests keep every device
    from jax._src.xla_bridge import _options_from_jax_configs

    with jax_setup.jax_confined_to(gpu):
        jax_setup.import_jax("the test")
        assert _options_from_jax_configs("cuda")["visible_devices"] == [gpu]


def test_actions_are_handed_to_jax_with_their_gpu_current(monkeypatch):
    """As torch's `__dlpack__` demands."""
    current = []

    @contextlib.contextmanager
    def device(own):
        current.append(own)
        yield
        current.pop()

    def from_dlpack(actions):
        assert current == [actions.device]

    monkeypatch.setattr(torch.cuda, "device", device)
    results = ("states", torch.zeros(1), torch.zeros(1))
    worlds = SimpleNamespace(
        on_cpu=False,
        jax=SimpleNamespace(dlpack=SimpleNamespace(from_dlpack=from_dlpack)),
        compiled=(None, lambda states, actions: results),
        functions=SimpleNamespace(check=None),
        states=[None],
        observations=[None],
        signals=[None],
    )
    JaxWorlds._advance(worlds, 0, SimpleNamespace(device=torch.device("cuda", 1)))
    assert worlds.states == ["states"]
