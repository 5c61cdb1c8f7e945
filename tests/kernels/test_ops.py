import numpy as np
import pytest
import torch

from neuroevo.kernels import cpu, ops
from neuroevo.kernels.source import Kernel
from neuroevo.kernels.status import Command, Status
from support.helpers import key
from support.workloads import WORKLOADS, WORLDS, results_of, stepped_worlds


def test_threefry_gives_the_published_known_answer(device):
    """Random123's vector for a zero key and counter; a draw keeps the top 23 bits."""
    drawn = ops.noise(torch.empty(0, device=device), 2, 0, False).cpu().double() * 2**23 - 0.5
    assert drawn.tolist() == [0x6B200159 >> 9, 0x99BA4EFE >> 9]


def test_draws_have_the_right_distributions():
    normal = key(0).normal(400_000).double()
    uniform = key(1).uniform(400_000).double()
    grid = (torch.arange(400_000) + 0.5) / 400_000
    for cumulative in (uniform, torch.special.ndtr(normal)):  # Kolmogorov-Smirnov at 0.1%
        assert (cumulative.sort().values - grid).abs().max() < 1.95 / 400_000**0.5
    assert abs(np.corrcoef(normal[0::2], normal[1::2])[0, 1]) < 0.01
    assert abs(np.corrcoef(normal, key(0, "next").normal(400_000))[0, 1]) < 0.01


def test_a_draw_depends_on_neither_threads_nor_count():
    with cpu.using_threads(1):
        alone = key(7).normal(300_001)
    with cpu.using_threads(3):
        assert torch.equal(key(7).normal(500_000)[:300_001], alone)


@pytest.mark.parametrize("env", ["Pendulum-v1", pytest.param("Hopper-v5", marks=pytest.mark.slow)])
def test_each_world_of_a_transition_obeys_its_own_command(env, device):
    worlds = stepped_worlds(env, device)
    before = results_of(worlds)
    worlds.launch()
    all_stepped = results_of(worlds)
    states, observations, *signals = before
    all_observed = [states, observations, *map(torch.zeros_like, signals)]
    assert not torch.equal(all_stepped[0], states)
    assert all(measure.any() for measure in worlds.latest.measures.values())

    worlds = stepped_worlds(env, device)
    worlds.commands.copy_(torch.arange(WORLDS) % len(Command))
    worlds.launch()
    expected = {Command.SKIP: before, Command.STEP: all_stepped, Command.OBSERVE: all_observed}
    for command, wanted_results in expected.items():
        chosen = worlds.commands == command
        for result, wanted in zip(results_of(worlds), wanted_results, strict=True):
            assert torch.equal(result[chosen], wanted[chosen]), command.name


def test_a_tally_adds_each_measure_of_the_live_worlds_alone(device):
    rows = [[2, 0, 3, 4, 5], [6, 1, 7, 8, 9], [torch.inf, 1, 0, 0, 0], [5] * 5, [5] * 5]
    signals = torch.tensor(rows, dtype=torch.float64, device=device)
    before = [Status.LIVE, Status.LIVE, Status.LIVE, Status.ENDED, Status.FAILED]
    status = torch.tensor(before, dtype=torch.uint8, device=device)
    live = torch.ones(5, dtype=torch.bool, device=device)
    totals = torch.ones_like(signals)
    ops.tally(signals, status, live, totals)
    assert totals[:3].tolist() == [[3, 2, 4, 5, 6], [7, 2, 8, 9, 10], [torch.inf, 2, 1, 1, 1]]
    assert (totals[3:] == 1).all()
    assert status.tolist() == [Status.LIVE, Status.ENDED, Status.FAILED, *before[3:]]
    assert live.tolist() == [True, False, False, False, False]


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_operators_pass_torchs_schema_and_fake_tensor_checks(name):
    from torch.utils._python_dispatch import TorchDispatchMode

    calls = {}

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if operator.namespace == "neuroevo":
                calls[operator] = arguments
            return operator(*arguments, **keywords or {})

    with Watch():
        WORKLOADS[name]()
    assert calls
    for operator, arguments in calls.items():
        torch.library.opcheck(operator, arguments, test_utils=("test_schema", "test_faketensor"))


def test_arguments_of_the_wrong_type_or_layout_are_refused():
    for values in (torch.zeros(4, dtype=torch.float64), torch.zeros(4, 2)[:, 0]):
        with pytest.raises(TypeError, match="contiguous float32"):
            Kernel("noise").pack({"values": values, "size": 4, "key": 0, "normal": 0})
