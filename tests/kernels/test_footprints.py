"""Bounds on what ptxas counts. On a GPU, code size and stack size are speed and memory."""

import pytest

from benchmarks.kernels import CONTROLLERS, footprint, rollout_kernel
from neuroevo.controllers.network import Network
from neuroevo.kernels.source import Kernel, defines

pytest.importorskip("cuda.bindings", reason="needs cuda-bindings")
pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("env", "controller", "code", "stack", "spills"),  # bytes, about a fifth above NVRTC 13.0's
    [
        ("Pendulum-v1", "mlp 16", 21_000, 0, 0),
        ("HalfCheetah-v5", "linear", 135_000, 900, 1750),
        ("HalfCheetah-v5", "mlp 64x64, rank 1", 175_000, 1600, 1750),
        pytest.param("Ant-v5", "linear", 500_000, 6600, 13_000, marks=pytest.mark.exhaustive),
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
#include "task.h"
namespace ne {
struct Task {
  static constexpr int STATE = 1;
  static constexpr bool DISCRETE = false;
  static NE_FUNCTION void observe(const Lane* state, Lane* observation) {
    NE_UNROLL for (int i = 0; i < %d; i++) observation[i] = state[0] * float(i);
  }
  static NE_FUNCTION Outcome step(Lane* state, const Lane* action, Mask) {
    state[0] += action[0];
    return {action[1]};
  }
};
}
"""


def test_fused_trees_keep_only_a_small_observation_in_shared_memory():
    def shared_bytes(inputs):
        task = defines(meets=True, measures=0) + WIDE_TASK % inputs
        trees = CONTROLLERS["trees"](inputs, 2).kernel_source(tracks_moments=False)
        return footprint(Kernel("rollout", task + trees)).shared_bytes

    assert shared_bytes(400) == shared_bytes(23) < shared_bytes(22) <= 48 * 1024
