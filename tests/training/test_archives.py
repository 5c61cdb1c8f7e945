"""MAP-Elites and NSGA-II, from their rules to a run's archive."""

import inspect
import json
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from pymoo.indicators.hv import HV
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import neuroevo
from neuroevo.algorithms.archives.archive import Archive, Scores
from neuroevo.algorithms.archives.cells import Cells
from neuroevo.algorithms.archives.pareto import crowded_order, crowding_distances
from neuroevo.algorithms.archives.settings import MapElitesSettings
from neuroevo.errors import UserError
from neuroevo.runs.archive import ARCHIVE


class Dials(neuroevo.NumpyTask):
    """The actions are the measures. The return is best at their middle, and has some noise."""

    action_space = gym.spaces.Box(-1, 1, (4,))
    max_episode_steps = 3

    def __init__(self, noise=0.0):
        self.noise = noise

    def start(self, random):
        return {"x": random.normal(), "luck": random.normal()}

    def next_state(self, state, action, random):
        return {}

    def observe(self, state, random):
        return {"x": state.x}

    def reward(self, state, action):
        # Luck depends on the policy, so that members do not share it.
        return 2 + action[0] - action[2] ** 2 + self.noise * np.sin(99 * (state.luck + action[3]))

    def measures(self, state, action):
        return {"dials": action, "pair": action[:2], "flat": 1.0, "many": np.tile(action, 4)}


CELLS = {"algo": "map-elites", "descriptors": "pair", "cells": 5, "bounds": (-1, 1)}
FRONT = {"algo": "nsga2", "minimize": "effort"}
BOTH = pytest.mark.parametrize("search", [CELLS, FRONT], ids=["cells", "front"])


def run_of(env=Dials, **settings):
    usual = {"generations": 20, "population": 64, "test_episodes": 0, "threads": 1}
    usual |= {} if settings.get("policy") == "tree" else {"policy": "linear", "sigma": 0.3}
    return neuroevo.train(env, quiet=True, **usual | settings)


def saved(run):
    return (run.path / ARCHIVE).read_bytes()


@pytest.mark.parametrize("objectives", [2, 3, 5])
def test_sorting_and_crowding_are_pymoos(objectives):
    costs = np.random.default_rng(objectives).normal(size=(300, objectives))
    fronts = NonDominatedSorting(method="efficient_non_dominated_sort").do(costs)
    ranks, distances = np.empty(300, int), np.empty(300)
    for rank, front in enumerate(fronts):
        ranks[front] = rank
        distances[front] = calc_crowding_distance(costs[front]) if len(front) > 2 else np.inf
    np.testing.assert_allclose(crowding_distances(costs, ranks), distances)
    assert crowded_order(costs).tolist() == np.lexsort((-distances, ranks)).tolist()


def test_a_lucky_episode_does_not_take_a_cell():
    cells = Cells.of(MapElitesSettings(descriptors=("d",), bounds=(0, 1), reference=(0,)), {"d": 1})
    archive = Archive(cells, [torch.zeros(2, 1)], entry_episodes=4, retests=2)

    def play(names, returns, places):
        means = np.column_stack([returns, [0.52] * len(names)])
        scores = Scores(np.ones(len(names), int), means, means**2)
        archive.add([torch.tensor(names)[:, None]], scores, np.array(places))
        return archive.policies(np.arange(len(archive)))[0][:, 0].tolist()

    assert play([1.0], [5.0], [-1]) == [1]
    for _ in range(3):
        play([1.0], [5.0], [0])
    assert play([2.0], [9.0], [-1]) == [1, 2]  # the second is only a challenger
    assert archive.to_retest(1).tolist() == [1]
    assert play([2.0], [0.0], [1])[0] == 1  # and has lost once its mean is 4.5
    assert play([4.0], [6.0], [-1])[:2] == [1, 4]
    assert [play([4.0], [6.0], [1])[0] for _ in range(3)] == [1, 1, 4]


@pytest.mark.parametrize("policy", ["linear", "tree"])
def test_map_elites_fills_its_cells_with_what_it_reports(policy):
    run = run_of(**CELLS, policy=policy, generations=60, population=128)
    pairs = np.array([entry.measures["pair"] for entry in run.archive])
    cells = np.minimum((pairs + 1) * 2.5, 4).astype(int) @ [5, 1]
    assert sorted(cells) == list(range(25)) and run.summary["archive"]["coverage"] == 1
    returns = [entry.eval_return for entry in run.archive]
    assert returns == sorted(returns, reverse=True) and returns[0] > 8.7
    assert run.summary["archive"]["qd_score"] == pytest.approx(sum(returns), rel=0.3)
    assert run.last_row["qd_score"] > run.history[0]["qd_score"]
    for entry in run.archive[::6]:
        scores = neuroevo.replay(run, Dials, entry=entry.number, episodes=200, sim="fused")
        assert scores.mean == pytest.approx(entry.eval_return, abs=4 * scores.std / 5 + 1e-4)


def test_nsga2_finds_the_known_front():
    run = run_of(**FRONT, generations=80, reference=(0, 1))
    efforts, returns = np.array(
        [(each.measures["effort"], each.eval_return) for each in run.archive]
    ).T
    assert len(returns) > 20 and (np.diff(efforts) < 0).all() and np.ptp(returns) > 2.7
    np.testing.assert_allclose(returns, 3 * (2 + np.sqrt(4 * efforts).clip(0, 1)), atol=0.2)
    volume = HV(ref_point=np.array([0, 1.0]))(np.column_stack([-returns, efforts]))
    assert run.summary["archive"]["hypervolume"] == pytest.approx(volume)
    assert run.last_row["hypervolume"] == pytest.approx(volume, rel=0.02)


def test_nsga2_maximizes_an_element_and_trades_formulas_by_their_nodes():
    run = run_of(algo="nsga2", maximize="dials/2", generations=40)
    assert (
        run.archive[-1].measures["dials"][2] > 0.95 > 0.3 > abs(run.archive[0].measures["dials"][2])
    )
    run = run_of("Pendulum-v1", algo="nsga2", policy="tree")
    nodes = [entry.policy.nodes for entry in run.archive]
    assert nodes == [entry.measures["nodes"] for entry in run.archive]
    assert len(nodes) > 1 and nodes == sorted(set(nodes), reverse=True)


def test_reported_returns_are_not_lucky():
    run = run_of(**CELLS, env_args={"noise": 1.0}, generations=60)
    luck = [
        entry.eval_return - neuroevo.replay(entry.policy, Dials, episodes=1000, sim="fused").mean
        for entry in run.archive
    ]
    assert abs(np.mean(luck)) < 0.25  # one episode's deviation is 2.1


def test_more_than_three_descriptors_get_voronoi_cells_and_bounds_are_found(capsys):
    settings = {"descriptors": "dials", "cells": 30, "policy": "linear", "test_episodes": 0}
    run = neuroevo.train(Dials, algo="map-elites", generations=40, **settings)
    assert 27 <= len(run.archive) <= 30
    assert "dials/0 -1 to 1, dials/1 -1 to 1" in capsys.readouterr().err


@BOTH
@pytest.mark.parametrize("policy", ["linear", "tree"])
def test_a_run_resumes_exactly(search, policy):
    settings = search | {"policy": policy, "env_args": {"noise": 0.3}, "population": 128}
    whole = run_of(**settings, generations=30)
    resumed = neuroevo.resume(run_of(**settings, generations=13), env=Dials, generations=30)
    assert saved(resumed) == saved(whole)


def test_an_interrupted_generation_is_undone(monkeypatch):
    add = Archive.add

    def failing(archive, *arguments):
        add(archive, *arguments)
        calls.append(1)
        if len(calls) == 9:
            raise KeyboardInterrupt

    calls = []
    monkeypatch.setattr(Archive, "add", failing)
    with pytest.raises(KeyboardInterrupt):
        run_of(**CELLS, out="cut")
    assert len(neuroevo.Run("cut").archive) > 10
    assert saved(neuroevo.resume("cut", env=Dials)) == saved(run_of(**CELLS))


@pytest.mark.slow
@pytest.mark.parametrize(
    "search", [{"algo": "map-elites", "descriptors": "effort"}, FRONT], ids=["cells", "front"]
)
def test_islands_and_ranks_share_one_archive(search):
    settings = search | {"islands": 3, "island_settings": {"sigma": [0.1, 0.5]}, "generations": 8}
    alone, spread = (run_of("Pendulum-v1", **settings, processes=count) for count in (1, 2))
    assert saved(alone) == saved(spread)
    assert alone.last_row["env_steps"] == 8 * 3 * 64 * 200


def test_entries_keep_their_own_observation_scaling():
    run = run_of("Pendulum-v1", **FRONT)
    assert len({entry.policy.observation_scaling.tobytes() for entry in run.archive}) > 1


@pytest.mark.slow
@pytest.mark.parametrize("sim", ["mujoco", "gymnasium"])
def test_it_runs_on_the_other_backends(sim):
    settings = {"descriptors": "foot_contact effort", "generations": 2, "eval_episodes": 2}
    run = run_of("Hopper-v5", algo="map-elites", sim=sim, population=16, **settings)
    assert run.archive[0].measures.keys() == {"foot_contact", "effort"}


@pytest.mark.slow
def test_an_entry_is_picked_by_its_number(cli):
    run = run_of("Pendulum-v1", **FRONT, out="run")
    policy = run.archive[2].policy
    scores = json.loads(cli("replay", "run", "--entry", 2, "--episodes", 2, "--json").out)
    assert scores["returns"] == neuroevo.replay(policy, episodes=2).returns
    cli("export", "run", "--entry", 2, "--out", "entry.c")
    assert Path("entry.c").read_text() == neuroevo.export(policy, "own.c").read_text()
    with neuroevo.Evaluator("Pendulum-v1", init="run", entry=2) as evaluator:
        assert evaluator.initial().tolist() == policy.genome.tolist()
    quick = ("--generations", 1, "--test-episodes", 0)
    cli("train", "Pendulum-v1", "--init", "run", "--entry", 2, *quick, "--out", "refined")
    assert neuroevo.Run("refined").settings["entry"] == 2
    said = cli("distill", "run", "--entry", 2, *quick, "--population", 16).err
    assert f"validation return was {run.archive[2].eval_return:.1f}" in said
    with pytest.raises(UserError, match=f"has the entries 0 to {len(run.archive) - 1}"):
        neuroevo.load("run", entry=999)
    with pytest.raises(UserError, match="is a single policy"):
        neuroevo.load("pendulum-formula", entry=0)


def test_any_run_has_an_archive(train):
    formulas = train(algo="gp", generations=10)
    front = json.loads((formulas.path / "front.json").read_text())[::-1]
    assert len(front) > 1
    assert [each.policy.formulas for each in formulas.archive] == [
        each["formulas"] for each in front
    ]
    assert [each.measures["nodes"] for each in formulas.archive] == [
        each["nodes"] for each in front
    ]
    network = train()
    (entry,) = network.archive
    assert entry.policy.genome.tolist() == network.best.genome.tolist()


@BOTH
def test_the_dashboard_and_the_page_show_the_archive(search):
    run = run_of(**search)
    events = EventAccumulator(str(run.path))
    events.Reload()
    metric = "qd_score" if search is CELLS else "hypervolume"
    assert events.Images("archive") and {metric, f"test_{metric}"} < set(events.Tags()["scalars"])
    page = neuroevo.compare(run).save("page.html").read_text()
    numbers = re.findall(r"<tr><td>(\d+)</td>", page)
    assert "--entry N" in page and numbers == list(map(str, range(len(run.archive))))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (CELLS | {"descriptors": "speed"}, r"unknown measure 'speed'; .* dials \(4 values\), pair"),
        (CELLS | {"descriptors": "pair/2"}, "elements 0 to 1"),
        (CELLS | {"descriptors": "flat", "bounds": ()}, "flat never varies"),
        (CELLS | {"cells": 10**6}, "policies.* need about .* lower --cells"),
        (CELLS | {"cells": (2, 3, 4)}, "--cells takes one number, or one for each"),
        (CELLS | {"bounds": (1, 0)}, "a low and a higher"),
        (CELLS | {"descriptors": "nodes"}, "unknown measure 'nodes'"),
        (FRONT | {"minimize": "many"}, "takes 16 objectives"),
        ({"algo": "map-elites"}, "needs measures"),
        ({"algo": "nsga2"}, "needs an objective"),
        (FRONT | {"maximize": "effort"}, "both minimized and maximized"),
        (FRONT | {"restart_after": 5}, "cannot be used with an archive"),
        (FRONT | {"entry": 1}, "that --init names"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_folder(settings, message):
    with pytest.raises(UserError, match=message):
        run_of(**settings, out="run")
    assert not Path("run").exists()


def test_many_objectives_get_an_estimate_of_their_hypervolume():
    run = run_of(
        algo="nsga2", minimize="dials", generations=3, population=16, reference=[0] + [1] * 4
    )
    costs = [[-entry.eval_return, *entry.measures["dials"]] for entry in run.archive]
    volume = HV(ref_point=np.array([0, 1.0, 1, 1, 1]))(np.array(costs))
    assert run.summary["archive"]["hypervolume"] == pytest.approx(volume, rel=0.01)


def test_a_short_runs_best_policy_is_about_its_best_entry():
    run = run_of(**FRONT, generations=6, sigma=0.05)
    assert run.summary["eval_return"] > run.archive[0].eval_return - 0.2


def test_a_resume_keeps_the_archive_whose_numbers_it_changes():
    first = run_of(**CELLS, generations=3)
    before = saved(first)
    neuroevo.resume(first, env=Dials, generations=6)
    assert [file.read_bytes() for file in first.path.glob("kept/*archive*")] == [before]


def test_a_changed_task_replaces_the_returns_of_the_entries():
    source = f"import gymnasium as gym, numpy as np, neuroevo\n{inspect.getsource(Dials)}"
    Path("dials.py").write_text(source)
    first = run_of("dials.py:Dials", **CELLS, reference=0)
    assert first.history[-1]["qd_score"] > 25
    Path("dials.py").write_text(source.replace("return 2 +", "return -1.5 +"))
    resumed = neuroevo.resume(first.path, generations=30, quiet=True)
    assert resumed.history[-1]["qd_score"] == 0


def test_compare_gives_the_archives_metrics_and_warns_of_unlike_references():
    runs = [run_of(**CELLS, generations=3, reference=each, out=f"run{each}") for each in (0, -5)]
    comparison = neuroevo.compare(runs)
    assert [group["archive"] for group in comparison.groups] == [
        run.summary["archive"] for run in runs
    ]
    assert "qd_score" in repr(comparison)
    assert any("--reference" in each for each in comparison.warnings)


class Noting:
    def __init__(self, center, *, seed, population):
        self.champion = center[None]
        self.shape = (population, len(center))

    def ask(self):
        self.members = torch.randn(self.shape)
        return self.members

    def tell(self, fitness, measures):
        TOLD.append((self.members, measures))


TOLD = []


def test_a_users_class_is_told_the_measures():
    neuroevo.train(Dials, algo=Noting, policy="linear", population=6, generations=1, episodes=1)
    members, measures = TOLD.pop()
    assert measures["dials"].shape == (6, 4) and not torch.equal(members[0], members[1])
    torch.testing.assert_close(measures["dials"].square().mean(1), measures["effort"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "sim", "scale"),
    [
        ("Pendulum-v1", "fused", 2),
        ("Pendulum-v1", "gymnasium", 2),
        ("InvertedPendulum-v5", "fused", 3),
        ("InvertedPendulum-v5", "mujoco", 3),
        ("MountainCar-v0", "fused", None),
        ("MountainCar-v0", "gymnasium", None),
    ],
)
def test_effort_is_the_mean_squared_scaled_action(env, sim, scale):
    with neuroevo.Evaluator(env, sim=sim, policy="linear", threads=1) as evaluator:
        member = np.random.default_rng(5).normal(0, 0.5, evaluator.parameters)
        effort = evaluator(member, seeds=[0]).measures["effort"].item()
        neuroevo.replay(evaluator.policy(member), episodes=1, trajectories="steps.npz")
    actions = np.load("steps.npz")["actions"]
    scaled = actions / scale if scale else actions - 1
    assert 0 < effort == pytest.approx(np.mean(scaled**2), rel=1e-2)
