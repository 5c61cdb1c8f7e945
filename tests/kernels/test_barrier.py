"""On CUDA, the threads of a fused MuJoCo rollout meet in every substep."""

import pytest
import torch

from neuroevo.evaluation.fused.backend import FusedSimulator, fused_dynamics
from neuroevo.kernels import gpu, nvrtc, ops
from neuroevo.kernels.source import Kernel, defines
from neuroevo.tasks.catalog import open_task
from support.emulator import KernelFault, emulate_cuda
from support.helpers import Contestants, tensors_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "env",  # RK4, whose kernel the workloads have compiled; and Euler's method
    ["Hopper-v5", pytest.param("HalfCheetah-v5", marks=pytest.mark.exhaustive)],
)
def test_threads_keep_meeting_while_worlds_end_fail_and_follow_one_another(env, monkeypatch):
    """One block plays 300 worlds, so some of its threads take a second while others have none."""
    task = open_task(env, {}, 30)
    contestants = Contestants(task, "linear", 100)
    contestants.genomes[::7, 0] = torch.nan  # these fail in the controller
    batch = contestants.batch(range(3))
    backend = FusedSimulator(contestants.request, fused_dynamics(task))
    initial_states = backend.initial_states.of(batch.seeds).clone()
    initial_states[0, 2, task.definition.model.nq + 2] = 1e12  # a spin with which the physics fails
    monkeypatch.setattr(backend.initial_states, "of", lambda seeds: initial_states)
    expected = backend.roll_out(batch)
    failed = ~expected.returns.isfinite()
    assert failed[::7].all() and failed[:, 2].all() and failed.sum() == 130
    assert env != "Hopper-v5" or len(expected.lengths.unique()) > 10

    kernel = Kernel("rollout", backend.specialization)
    assert nvrtc.block_size(kernel) == 256
    assert "if (!barrier(" in kernel.specialization
    emulate_cuda(monkeypatch, "thread")
    monkeypatch.setattr(gpu, "_MAX_BLOCKS", 1)
    torch.testing.assert_close(
        tensors_of(backend.roll_out(batch)), tensors_of(expected), rtol=0, atol=0, equal_nan=True
    )


COUNTDOWN = """
#include "rollout/task.h"
namespace ne {
struct Task {
  static constexpr int STATE = 1;
  static constexpr bool DISCRETE = false;
  static void observe(const Lane* state, Lane* observation) {
    for (int i = 0; i < 3; i++) observation[i] = state[0];
  }
  static Outcome step(Lane* state, const Lane*, Mask live, const int*) {
    %s
    state[0] -= 1;
    return {1.f, state[0] < 1};
  }
};
}
"""


@pytest.mark.parametrize(
    ("meeting", "diverges"),
    [
        ("barrier(live);", False),
        ("if (live) barrier(live);", True),  # a thread whose world has ended stays away
        ("barrier(live); if (state[0] == 2) barrier(live);", True),
    ],
)
def test_the_emulator_catches_a_divergent_barrier(meeting, diverges, monkeypatch):
    setup = Contestants(open_task("Pendulum-v1", {}, None), "linear", 1).request
    task = defines(barriers=True, measures=0, observed=3) + COUNTDOWN % meeting
    source = task + setup.kernel_source
    steps = 1 + torch.arange(256) % 5

    def lengths():
        return ops.rollout(
            source,
            genomes=torch.zeros(1, setup.controller.genes),
            groups=torch.zeros(1, dtype=torch.int32),
            scaling=torch.ones(1, 2, 3),
            bounds=torch.from_numpy(setup.bounds),
            assets=torch.zeros(0, dtype=torch.int32),
            initial_states=steps.float().view(1, -1, 1),
            horizon=10,
            tracked=3,
            measure_width=0,
            wants_finals=False,
            step_cost=1,
            grain=1,
        )[1]

    emulate_cuda(monkeypatch, "thread")
    if diverges:
        with pytest.raises(KernelFault, match="divergent barrier"):
            lengths()
    else:
        assert lengths()[0].tolist() == steps.tolist()
