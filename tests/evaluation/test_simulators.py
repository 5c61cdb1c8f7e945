"""What every backend promises."""

import numpy as np
import pytest
import torch

from neuroevo.controllers.groups import Groups
from neuroevo.controllers.normalizer import Normalizer
from neuroevo.evaluation.fused.backend import FusedSimulator
from neuroevo.evaluation.fused.dynamics import Dynamics
from neuroevo.evaluation.results import Evaluation
from neuroevo.kernels import cpu
from neuroevo.kernels.source import defines
from neuroevo.tasks.catalog import open_task
from neuroevo.tasks.episode import run_episode
from neuroevo.tasks.measures import SURVIVAL_BONUS
from support.helpers import TOYS, Contestants, assert_same_rollouts

BACKENDS = [
    ("fused", "CartPole-v1"),
    ("gymnasium", "CartPole-v1"),
    ("mujoco", "InvertedPendulum-v5"),
]
every_backend = pytest.mark.parametrize(("sim", "env"), BACKENDS)

STAGGERED = """
#include "rollout/task.h"
namespace ne {
struct Task {
  static constexpr int STATE = 1;
  static constexpr bool DISCRETE = false;
  static NE_FUNCTION void observe(const Lane* state, Lane* x) { x[0] = x[1] = state[0]; }
  static NE_FUNCTION Outcome step(Lane* state, const Lane*, Mask, const int*) {
    state[0] -= 1.f;
    return {select(state[0] == 0.f, 11.f, 1.f), state[0] == 0.f};
  }
};
}
"""


def part(rollouts, members):
    return Evaluation(
        returns=rollouts.returns[members],
        lengths=rollouts.lengths[members],
        terminated=rollouts.terminated[members],
        measures={name: values[members] for name, values in rollouts.measures.items()},
        moments=rollouts.moments[members],
    )


def staggered(sim, horizon):
    contestants = Contestants(open_task(f"{TOYS}:Staggered", {}, horizon), "linear", 7)
    if sim != "fused":
        return contestants.roll_out(sim, range(3))
    dynamics = Dynamics(
        defines(measures=0, observed=2) + STAGGERED,
        lambda seeds: np.array([[(3, 5, 9)[seed % 3]] for seed in seeds]),
        10,
    )
    return FusedSimulator(contestants.request, dynamics).roll_out(contestants.batch(range(3)))


@pytest.mark.parametrize("sim", ["fused", "gymnasium"])
@pytest.mark.slow
def test_episodes_end_where_they_end_and_cost_nothing_after(sim):
    rollouts = staggered(sim, 2**31 - 1)  # playing on to this limit would take hours
    assert rollouts.returns.tolist() == [[13, 15, 19]] * 7
    assert rollouts.lengths.tolist() == [[3, 5, 9]] * 7
    cut = staggered(sim, 5)
    assert cut.returns.tolist() == [[13, 15, 5]] * 7
    assert cut.terminated.tolist() == (~cut.truncated).tolist() == [[True, True, False]] * 7


def test_the_lockstep_backend_tells_a_fall_from_the_time_limit():
    contestants = Contestants(open_task("InvertedPendulum-v5", {}, 12), "linear", 21)
    fused, stepped = (contestants.roll_out(sim, range(3)) for sim in ("fused", "mujoco"))
    assert torch.equal(stepped.terminated, fused.terminated)
    assert stepped.terminated[stepped.lengths < 12].all() and stepped.truncated.any()


@every_backend
@pytest.mark.parametrize("kind", ["recurrent", "tree"])
@pytest.mark.slow
def test_results_depend_on_neither_threads_nor_neighbors(sim, env, kind):
    contestants = Contestants(open_task(env, {}, 60), kind, 21, measured=True)
    order = torch.randperm(21)
    with cpu.using_threads(1):
        expected = contestants.roll_out(sim, range(5))
    with cpu.using_threads(3), contestants.simulator(sim) as backend:
        assert_same_rollouts(
            backend.roll_out(contestants.batch(range(5), order)), part(expected, order)
        )
        assert_same_rollouts(
            backend.roll_out(contestants.batch(range(5), slice(4, 5))), part(expected, slice(4, 5))
        )
    assert len(expected.lengths.unique()) > 3


@every_backend
def test_a_training_horizon_cuts_only_the_training_episodes(sim, env, train):
    (row,) = train(env, sim=sim, threads=1, training_horizon=2, generations=1).history
    assert row["return_max"] == 2 < row["eval_return"]


@every_backend
def test_a_diverged_member_costs_only_itself(sim, env):
    contestants = Contestants(open_task(env, {}, 60), "mlp", 9, measured=True)
    with contestants.simulator(sim) as backend:
        expected = backend.roll_out(contestants.batch(range(3)))
        contestants.genomes[2, 0] = torch.nan
        contestants.genomes[5, -1] = torch.inf
        rollouts = backend.roll_out(contestants.batch(range(3)))
    others = [0, 1, 3, 4, 6, 7, 8]
    assert rollouts.returns[[2, 5]].isnan().all()
    assert_same_rollouts(part(rollouts, others), part(expected, others))


@every_backend
def test_each_group_has_its_own_normalizer_and_starts(sim, env):
    contestants = Contestants(open_task(env, {}, 60), "linear", 6)
    population = contestants.population()
    identity = Normalizer.identity(contestants.controller.inputs)
    tables = [contestants.normalizer.scaling, identity.scaling]
    seeds = [(0, 5), (1, 6)]
    groups = Groups.of([population, population])
    with contestants.simulator(sim) as evaluator:
        together = evaluator.evaluate(groups, torch.tensor(np.array(tables)), np.array(seeds))
        for place, table, own_seeds in zip(groups.places, tables, seeds, strict=True):
            alone = evaluator.evaluate_one_group(population, table, own_seeds)
            assert_same_rollouts(part(together, place), alone)


@pytest.mark.parametrize("kind", ["linear", "mlp", "recurrent", "tree"])
@pytest.mark.parametrize("sim", ["gymnasium", "mujoco"])
@pytest.mark.slow
def test_episodes_match_the_numpy_policy(sim, kind):
    task = open_task("Hopper-v5", {}, 12)
    contestants = Contestants(task, kind, 3, scale=0.2)
    rollouts = contestants.roll_out(sim, [3])

    def meter(action, info):
        return {SURVIVAL_BONUS: info["reward_survive"]}

    expected = []
    for member in range(3):
        episode = run_episode(task.env, task.info, 3, contestants.policy(member), meter)
        expected.append([episode.total, episode.sums[SURVIVAL_BONUS], episode.length])
    results = [rollouts.returns, rollouts.measures[SURVIVAL_BONUS], rollouts.lengths]
    np.testing.assert_allclose(torch.cat(results, 1), expected, rtol=1e-4)


def test_an_argument_that_fused_dynamics_lack_goes_to_the_workers(cli):
    small = ("--generations", 1, "--population", 2)
    arguments = ("train", "Pendulum-v1", "--env-args", "render_mode=rgb_array", *small)
    err = cli(*arguments, "--episodes", 1, "--eval-episodes", 1).err
    assert "do not honor render_mode" in err and "simulator gymnasium on cpu" in err
    assert "render_mode" in cli(*arguments, "--sim", "fused", status=2).err
