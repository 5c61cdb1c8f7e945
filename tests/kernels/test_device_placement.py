"""Each part of the product runs on a pretend GPU, and gives what it gives on the CPU."""

import itertools
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

import neuroevo
from neuroevo import Forest, UserError, estimators
from neuroevo.algorithms import Breeder
from neuroevo.kernels import launch
from neuroevo.settings.registry import ALGORITHMS, CONTROLLERS
from neuroevo.system.lazy import find
from support import own_algorithms
from support.helpers import ROOT, SEARCHES, TOYS, VECTOR_SEARCHES, few_in_ci, outcome
from support.mujoco_envs import needs
from support.pretend_gpu import PlacementError, pretend_gpu, pretend_jax_gpu, pretend_warp_gpu

pytestmark = pytest.mark.slow

GPU = "cuda:1"  # not the current GPU at first, so a bare "cuda" can be misplaced too
X = np.random.default_rng(0).normal(size=(40, 3))
Y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2])

SEARCH_SETTINGS = {name: {"algo": name} for name in SEARCHES} | {
    "numpy-class": {"algo": own_algorithms.Climber},
    "torch-class": {"algo": own_algorithms.Global},
    "low-rank": {"algo": "openes", "noise_rank": 1},
    "aging": {"algo": "ga", "replacement": "aging"},
    "families": {"algo": "gp", "family_size": 4, "breed_every": 2},
    "tuned-constants": {"algo": "gp", "tuning_share": 0.25},
}
every_search = pytest.mark.parametrize("search", SEARCH_SETTINGS.values(), ids=SEARCH_SETTINGS)

POLICIES = {name: {"policy": name} for name in CONTROLLERS} | {
    "memory": {"policy": "tree", "memory": 1},
    "factors": {"policy": "mlp", "algo": "openes", "noise_rank": 1},
    "module": {"policy": "support.nets:partly_frozen", "normalize": True},
    "vmap": {"policy": "support.nets:with_buffers"},
}
BACKENDS = {
    "classic": {"env": "Pendulum-v1"},
    "discrete": {"env": "CartPole-v1"},
    "mujoco": {"env": "support.mujoco_envs:Staggered", "sim": "fused"},
    "workers": {"env": f"{TOYS}:Toy-v0", "threads": 1},
    "torch": {"env": f"{ROOT}/envs/point_mass.py:PointMass"},
}


@contextmanager
def on_the_gpu(uses_host=False):
    """Checks that the block's kernels run on the GPU: all but random draws, or else some."""
    with pretend_gpu() as gpu:
        yield gpu
    assert gpu.kernels.keys() - {"noise"}
    assert uses_host or gpu.host_kernels.keys() <= {"noise"}


def compare_devices(scenario, uses_host=False):
    """Calls `scenario(device)` for the CPU and for the GPU, which must give the same result."""
    expected = scenario("cpu")
    with on_the_gpu(uses_host) as gpu:
        np.testing.assert_equal(scenario(GPU), expected)
    return gpu


def download(device, *tensors):
    """Checks that results are on the device, and gives them as arrays."""
    assert {str(tensor.device) for tensor in tensors} == {device}
    return [tensor.cpu().numpy() for tensor in tensors]


@pytest.mark.parametrize("policy", ["linear", "tree"])
@pytest.mark.parametrize(
    "search",
    [{"algo": "map-elites", "descriptors": "effort"}, {"algo": "nsga2", "minimize": "effort"}],
    ids=["cells", "front"],
)
def test_an_archive_stays_on_the_gpu(search, policy, train):
    def scenario(device):
        run = neuroevo.resume(
            train(device=device, policy=policy, population=64, **search), generations=7
        )
        return [(entry.eval_return, entry.policy.arrays()) for entry in run.archive]

    compare_devices(scenario)


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "ppo", "num_envs": 8, "refine_after": 2, "refine_population": 8},
        {"try_ppo": "always"},
    ],
    ids=["refinement", "trial"],
)
def test_a_network_is_handed_over_on_the_gpu(settings, monkeypatch):
    monkeypatch.setattr("neuroevo.training.relays.ppo_trial.TRIAL_GENERATIONS", 2)
    small = {"eval_every": 2, "eval_episodes": 2, "test_episodes": 0, "quiet": True}
    with on_the_gpu():
        half = neuroevo.train("Pendulum-v1", device=GPU, generations=3, **small | settings)
        rows = neuroevo.resume(half, generations=6, quiet=True).history
    assert ("kl" in rows[1]) != ("kl" in rows[2])


def test_ppo_prunes_on_the_gpu():
    settings = {"algo": "ppo", "policy": "linear", "max_inputs": 1, "pruning_generations": 3}
    small = {"num_envs": 4, "generations": 4, "test_episodes": 0, "quiet": True}
    with on_the_gpu():
        run = neuroevo.train("Pendulum-v1", device=GPU, **settings, **small)
    assert run.best.member("cpu").genes()[0, :-1].count_nonzero() == 1


def test_stuck_outputs_are_freed_on_the_gpu(train, monkeypatch):
    monkeypatch.setattr("neuroevo.training.stuck_outputs.CHECK_EVERY", 2)
    monkeypatch.setattr("neuroevo.training.stuck_outputs.STUCK_SHARE", 0)
    compare_devices(lambda device: outcome(train(device=device, generations=6))[0])


@every_search
def test_a_run_resumes_on_the_gpu_on_the_cpu_and_on_the_gpu_again(search, train):
    expected = outcome(train(device="cpu", generations=8, **search))
    with on_the_gpu():
        run = train(device=GPU, generations=2, **search)
        neuroevo.resume(run, generations=4)
    neuroevo.resume(run, generations=6, device="cpu")
    with on_the_gpu():
        neuroevo.resume(run, generations=8, device=GPU)
    assert outcome(run) == expected


@every_search
def test_islands_migrate_race_and_restart(search, train):
    islands = {
        "islands": 5,
        "island_settings": {"population": [12, 16]},
        "migration_every": 2,
        "adoption": "better",
        "race_every": 3,
        "restart_after": 2,
        "restart_gain": 9,
    }
    if "replacement" in search:
        islands |= {"migrant_choice": "random", "migrant_replacement": "random"}

    def scenario(device):
        half = train(device=device, generations=4, **islands, **search)
        run = neuroevo.resume(half, generations=8)
        assert any(row.get("migrations") for row in run.history)
        assert any(row["restarts"] for row in run.history)
        assert sum(f"island{index}/return_mean" in run.last_row for index in range(5)) == 2
        return outcome(run)

    compare_devices(scenario)


RANK_SCRIPT = """
import os, neuroevo, torch
from support.pretend_gpu import pretend_gpu

with pretend_gpu() as gpu:
    neuroevo.train("Pendulum-v1", device="cuda", out="ranks", **{settings})
    assert torch.cuda.current_device() == int(os.environ["LOCAL_RANK"])
assert gpu.kernels["rollout"]
"""


@pytest.mark.exhaustive
@pytest.mark.parametrize("islands", [1, 3], ids=["sharded", "islands"])
@pytest.mark.parametrize("algo", ["pgpe", "gp"])
def test_two_ranks_take_a_gpu_each(algo, islands, monkeypatch):
    settings = {"algo": algo, "islands": islands, "population": 64, "generations": 4}
    settings |= {"eval_every": 2, "test_episodes": 0, "quiet": True}
    if islands > 1:
        settings["migration_every"] = 2
    Path("rank.py").write_text(RANK_SCRIPT.format(settings=settings))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = "torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    subprocess.run([sys.executable, "-m", *torchrun.split(), "rank.py"], check=True)
    assert outcome("ranks") == outcome(neuroevo.train("Pendulum-v1", device="cpu", **settings))


@every_search
def test_a_run_starts_from_a_saved_policy(search, train):
    start = train(device="cpu", **search)
    compare_devices(lambda device: outcome(train(device=device, init=start, **search)))


@pytest.mark.parametrize(
    "case",
    few_in_ci(
        [f"{policy} {backend}" for policy, backend in itertools.product(POLICIES, BACKENDS)],
        kept=[
            *(f"{policy} classic" for policy in POLICIES),
            *(f"mlp {backend}" for backend in BACKENDS),
            *("tree workers", "tree torch", "module discrete", "module mujoco"),
        ],
    ),
)
def test_each_controller_trains_on_each_backend(case, train):
    policy, backend = case.split()
    settings = POLICIES[policy] | BACKENDS[backend] | {"max_episode_steps": 10, "generations": 2}
    gpu = compare_devices(
        lambda device: outcome(train(device=device, **settings)),
        uses_host=policy == "module",  # for a trial of its layers
    )
    assert backend == "workers" or gpu.kernels.keys() & {"rollout", "act"}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("sim", "env", "pretend"),
    [
        pytest.param("mjx", BACKENDS["mujoco"]["env"], pretend_jax_gpu, marks=needs("mjx")),
        pytest.param("warp", "robot/hover", pretend_warp_gpu, marks=needs("warp")),
        pytest.param("warp", "robot/walk", pretend_warp_gpu, marks=needs("warp")),
    ],
)
def test_another_librarys_simulator_exchanges_tensors_on_the_gpu(
    sim, env, pretend, train, monkeypatch
):
    settings = {"env": env, "sim": sim, "max_episode_steps": 3, "generations": 2}
    expected = outcome(train(device="cpu", **settings))
    pretend(monkeypatch)
    with on_the_gpu():
        assert outcome(train(device="cuda:0", **settings)) == expected


@pytest.mark.parametrize("policy", ["mlp", "tree", "module"])
def test_replay(policy, train):
    run = train(device="cpu", generations=1, **POLICIES[policy])
    compare_devices(
        lambda device: neuroevo.replay(run, sim="fused", device=device, episodes=2).returns,
        uses_host=policy == "module",
    )


@pytest.mark.parametrize("policy", ["mlp", "tree", "module"])
def test_an_exported_module_moves_to_the_gpu(policy, train):
    module = neuroevo.to_torch(train(device="cpu", generations=1, **POLICIES[policy]).best)
    expected = module(torch.tensor(X))
    with pretend_gpu():
        actions = module.to(GPU)(torch.tensor(X, device=GPU))
        assert str(actions.device) == GPU and torch.equal(actions.cpu(), expected)


def test_mujoco_itself_stays_on_the_host_and_tests_what_the_gpu_trained(train):
    task = {"env": BACKENDS["mujoco"]["env"], "policy": "mlp", "max_episode_steps": 10}
    with pretend_gpu() as gpu:
        with pytest.raises(UserError, match="runs on the CPU"):
            train(sim="mujoco", device=GPU, **task)
        train(sim="mujoco", device="auto", **task)
    assert gpu.host_kernels and not gpu.kernels

    def scenario(device):
        return train(sim="fused", device=device, test_episodes=2, **task).summary["test_return"]

    assert compare_devices(scenario, uses_host=True).host_kernels


@pytest.mark.parametrize("teacher", ["linear", "mlp"])
def test_distillation(teacher, train):
    start = train(policy=teacher, device="cpu")
    small = {"population": 24, "episodes": 2, "eval_episodes": 4, "eval_every": 2, "quiet": True}
    small |= {"imitation_rounds": 2, "imitation_steps": 200, "max_nodes": 7, "prune_every": 1}

    def scenario(device):
        half = neuroevo.distill(start, device=device, generations=2, test_episodes=0, **small)
        return outcome(neuroevo.resume(half, generations=6))

    # The leader's few constants are tuned on the host.
    assert compare_devices(scenario, uses_host=True).kernels["rollout"]


@pytest.mark.parametrize("name", VECTOR_SEARCHES)
def test_ask_and_tell_with_an_evaluator(name):
    def scenario(device):
        with neuroevo.Evaluator("Pendulum-v1", policy="mlp", device=device) as evaluator:
            search, resumed = (
                find(ALGORITHMS[name].implementation)(evaluator.initial(), population=16)
                for _ in range(2)
            )
            result = evaluator(search.ask(), seeds=[0, 1])
            search.tell(result.returns.mean(1))
            evaluator.update_normalizer(result)
            resumed.load_state_dict({key: each.cpu() for key, each in search.state_dict().items()})
            from_the_host = evaluator(resumed.ask().cpu().numpy())
            resumed.tell(torch.from_numpy(from_the_host.mean_returns()))
            action = evaluator.policy(resumed.champion[0])(np.float32([1, 0, 1]))
        tensors = result.returns, result.lengths, *result.measures.values(), resumed.champion
        return download(device, *tensors), action

    compare_devices(scenario)


def evaluate_formulas(device):
    with neuroevo.Evaluator("Pendulum-v1", policy="tree", device=device) as evaluator:
        forest = Forest.parse(["-2 * x1", "x2 * (0.5 - x0)"])
        returns = [evaluator(each).returns for each in (forest, forest.to(device))]
        return download(device, *returns), evaluator.policy(forest.to(device)[1]).formulas


def test_an_evaluator_takes_formulas_from_either_device():
    compare_devices(evaluate_formulas)


def breed_and_fit(device):
    breeder = Breeder(3, device=device, max_nodes=15)
    forest = breeder.random(20)
    fitness = -forest.loss(X, Y)
    children = breeder.cross(forest, breeder.select(fitness), breeder.select(fitness.cpu()))
    chosen = [children[0], children[torch.tensor([1, -1])], children[fitness > fitness.median()]]
    forest = Forest.concatenate([breeder.mutate(each, "subtree") for each in chosen])
    best = Forest.from_arrays(forest.kinds, forest.values, forest.sizes, 3)[:3].tuned(X, Y)
    predictions = best.simplified().predict(torch.tensor(X, device=device))
    return download(device, fitness, forest.nodes, predictions), best.formulas(0)


def test_forests_and_the_breeder():
    compare_devices(breed_and_fit)


@pytest.mark.parametrize(
    ("name", "y"),
    [("SymbolicRegressor", Y), ("SymbolicClassifier", Y > 0), ("SymbolicTransformer", Y)],
    ids=["regressor", "classifier", "transformer"],
)
def test_estimators(name, y):
    def scenario(device):
        model = getattr(estimators, name)(population=50, generations=3, random_state=0)
        model.set_params(device=device).fit(X, y)
        return model.formulas_, (getattr(model, "predict", None) or model.transform)(X)

    compare_devices(scenario)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("backend", ["classic", "discrete", "mujoco"])
def test_the_vector_env(backend, mode):
    def scenario(device):
        env = BACKENDS[backend]["env"]
        envs = neuroevo.make_vec(env, 4, device=device, autoreset_mode=mode, max_episode_steps=3)
        envs.action_space.seed(0)
        results = [envs.reset(seed=0)[0]]
        for step in range(8):
            actions = envs.action_space.sample()
            if step == 7 and backend != "discrete":
                actions[0] = np.nan
            actions = torch.tensor(actions, device=device) if step % 2 else actions
            observations, rewards, terminated, truncated, infos = envs.step(actions)
            final_infos = infos.pop("final_info", {})
            results += [observations, rewards, terminated, truncated]
            results += [*infos.values(), *final_infos.values()]
            if mode == "Disabled":
                results.append(envs.reset(options={"reset_mask": terminated | truncated})[0])
        envs.close()
        return download(device, *results)

    compare_devices(scenario)


def evaluate_network(device):
    with neuroevo.Evaluator(BACKENDS["mujoco"]["env"], policy="mlp", device=device) as evaluator:
        return download(device, evaluator(evaluator.initial()[None]).returns)


@pytest.mark.exhaustive
@pytest.mark.parametrize("scenario", [evaluate_network, evaluate_formulas, breed_and_fit])
def test_the_buffers_that_only_cuda_kernels_take(scenario):
    with pretend_gpu(emulated=True) as gpu:  # both sides, since CUDA sums a loss in its own order
        np.testing.assert_equal(scenario(GPU), scenario("cpu"))
    assert gpu.kernels


def test_a_kernel_refuses_an_argument_that_the_product_left_on_the_host(monkeypatch):
    monkeypatch.setattr(Forest, "to", lambda forest, device: forest)
    with pytest.raises(PlacementError, match=r"kernel \w+ got tensors on cpu and cuda:1"):
        compare_devices(evaluate_formulas)


def test_a_kernel_refuses_an_output_that_the_product_allocates_on_the_host(monkeypatch, train):
    def on_the_host(like, *shape, dtype=torch.float32):
        return torch.zeros(shape, dtype=dtype)

    monkeypatch.setattr(launch, "uninitialized", on_the_host)
    train(device="cpu")
    with pytest.raises(ValueError, match="tensors on several devices"), pretend_gpu():
        train(device=GPU)


def test_a_download_that_the_product_forgets_is_caught(monkeypatch, train):
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: tensor)
    train(device="cpu")
    with pytest.raises(PlacementError, match="numpy of a tensor on cuda:1"), pretend_gpu():
        train(device=GPU)


@pytest.mark.parametrize(
    "backend", [*BACKENDS.values(), {"env": "Walker2d-v5"}], ids=[*BACKENDS, "mirrored"]
)
def test_ppo_runs_on_the_gpu_and_resumes_on_either_device(backend):
    """A GPU multiplies matrices in another order, so the results are only close."""
    settings = backend | {"algo": "ppo", "num_envs": 4, "rollout_steps": 8, "hidden": 8}
    settings |= {"islands": 2, "pbt_every": 2, "max_episode_steps": 10, "eval_episodes": 2}
    settings |= {"generations": 2, "test_episodes": 0, "quiet": True}
    expected = neuroevo.train(device="cpu", **settings).history[0]
    with on_the_gpu() as gpu:
        run = neuroevo.train(device=GPU, **settings)
    assert gpu.kernels["adam"] and gpu.kernels.keys() & {"collect", "explore"}
    for name in ("return_mean", "value_loss", "entropy"):
        assert run.history[0][name] == pytest.approx(expected[name], rel=1e-3)
    neuroevo.resume(run, generations=3, device="cpu")
    with on_the_gpu():
        assert neuroevo.resume(run, generations=4, device=GPU).last_row["generation"] == 4
