"""Bounds on what ptxas counts. On a GPU, code size and stack size are speed and memory."""

import functools

import pytest
import torch

from benchmarks.kernels import CONTROLLERS, footprint, rollout_kernel
from neuroevo.controllers.network import Network
from neuroevo.kernels import ops
from neuroevo.kernels.source import Kernel, defines
from support.emulator import emulate_cuda
from support.helpers import key, random_trees

pytest.importorskip("cuda.bindings", reason="needs cuda-bindings")
pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("env", "controller", "code", "stack", "spills"),  # bytes, about a fifth above NVRTC 13.5's
    [
        ("Pendulum-v1", "mlp 16", 21_000, 0, 0),
        ("HalfCheetah-v5", "linear", 96_000, 1450, 500),
        ("HalfCheetah-v5", "mlp 64x64, rank 1", 138_000, 1950, 500),
        ("Ant-v5", "linear", 172_000, 5700, 2100),
        pytest.param("Humanoid-v5", "linear", 370_000, 10_700, 6200, marks=pytest.mark.exhaustive),
    ],
)
def test_a_rollout_stays_small(env, controller, code, stack, spills):
    counted = footprint(rollout_kernel(env, controller))
    assert code / 2 < counted.code_bytes <= code
    assert counted.stack_bytes <= stack
    assert counted.spill_bytes <= spills


@pytest.mark.parametrize(
    "controller",
    [
        CONTROLLERS["linear"],
        CONTROLLERS["trees"],
        lambda *shape: Network("recurrent", *shape, (40,), noise_rank=2),
    ],
    ids=["linear", "trees", "recurrent"],
)
def test_acting_on_an_image_takes_no_more_stack_or_shared_memory(controller):
    small, image = (
        footprint(Kernel("act", controller(inputs, 6).kernel_source(tracks_moments=True)))
        for inputs in (200, 210 * 160 * 3)
    )
    assert image.stack_bytes <= small.stack_bytes < 4 * 200
    assert image.shared_bytes == small.shared_bytes


WIDE_TASK = """
#include "rollout/task.h"
namespace ne {
struct Task {
  static constexpr int STATE = 1;
  static constexpr bool DISCRETE = false;
  static NE_FUNCTION void observe(Row state, Row observation) {
    NE_UNROLL for (int i = 0; i < OBSERVED; i++) observation[i] = state[0] * float(i);
  }
  static NE_FUNCTION Outcome step(Row state, const Lane* action, Mask, const int*) {
    state[0] += action[0];
    return {action[1]};
  }
};
}
"""


def wide_trees(inputs):
    """The controller, and the rollout's specialization."""
    trees = CONTROLLERS["trees"](inputs, 2)
    task = defines(barriers=True, measures=0, observed=inputs) + WIDE_TASK
    return trees, task + trees.kernel_source(tracks_moments=False)


def test_fused_trees_keep_a_wide_observation_off_the_stack_and_out_of_shared_memory():
    fitting, wide = (footprint(Kernel("rollout", wide_trees(inputs)[1])) for inputs in (22, 1000))
    assert wide.stack_bytes == fitting.stack_bytes == 0
    assert wide.shared_bytes < fitting.shared_bytes


@pytest.mark.parametrize("kernel", ["rollout", "collect", "transition", "explore"])
def test_no_stack_grows_with_the_observation(kernel):
    def stack_bytes(inputs):
        source = defines(barriers=True, measures=0, observed=inputs, actions=2) + WIDE_TASK
        if kernel != "transition":
            source += CONTROLLERS["mlp 64x64"](inputs, 2).kernel_source(tracks_moments=True)
        return footprint(Kernel(kernel, source)).stack_bytes

    assert stack_bytes(2000) <= stack_bytes(200) < 4 * 200


def test_fused_trees_give_the_cpus_bits_from_a_workspace(monkeypatch):
    trees, specialization = wide_trees(30)
    assert trees.workspace
    genes = trees.population(random_trees(23, 30, 2, functions=("add", "sin"))).genes()
    play = functools.partial(
        ops.rollout,
        specialization,
        genomes=genes,
        groups=torch.zeros(23, dtype=torch.int32),
        scaling=torch.ones(1, 2, 30),
        bounds=torch.tensor([[1.0, 1], [0, 0], [-9, -9], [9, 9]]),
        assets=torch.zeros(0, dtype=torch.int32),
        initial_states=0.01 * key(1).normal(1, 3, 1),
        horizon=4,
        tracked=0,
        measure_width=0,
        wants_finals=False,
        step_cost=1,
        grain=1,
    )
    expected = play()[0]
    assert len(expected.unique()) > 40
    emulate_cuda(monkeypatch, "address")
    assert torch.equal(play(workspace_width=trees.workspace)[0], expected)
