"""MAP-Elites against pyribs, NSGA-II against pymoo, and what an archive costs.

Both sides' policies are scored again on the same new episodes, and then sorted into cells or fronts
again. neuroevo's env steps include those of its validations and of scoring its own archive again.
"""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gymnasium as gym
import moocore
import numpy as np
import torch

import neuroevo
from benchmarks.measure import Figures, Pair, history, median_pair
from neuroevo.controllers.controller import Policy
from neuroevo.controllers.groups import Groups
from neuroevo.controllers.population import DensePopulation
from neuroevo.evaluation.results import Evaluation
from neuroevo.evaluation.selection import open_simulator
from neuroevo.evaluation.simulator import SimulatorRequest
from neuroevo.runs.archive import ARCHIVE
from neuroevo.runs.folder import CHECKPOINT
from neuroevo.runs.metrics import simulated_steps
from neuroevo.system.user_code import import_module
from neuroevo.tasks.catalog import open_task
from neuroevo.training.archives.scoring import MemberScorer

SEEDS = range(3)
NEW_EPISODES = np.arange(10**6, 10**6 + 32)
SIDE = 20
GAITS = {"algo": "map-elites", "descriptors": "foot_contact", "cells": SIDE}
TRADE_OFF = {"algo": "nsga2", "minimize": "effort"}
PYRIBS_EXAMPLE = Path(__file__).parents[2] / "examples/pyribs_walker.py"


def play(policies: Sequence[Policy]) -> Evaluation:
    task = open_task(policies[0].task.env, {}, None)
    request = SimulatorRequest(task, policies[0].controller, 1, device="cpu", measured=True)
    members = DensePopulation(torch.tensor(np.array([each.genome for each in policies])))
    scaling = torch.tensor(np.array([each.observation_scaling for each in policies]))
    seeds = np.tile(NEW_EPISODES, (len(policies), 1))
    with closing(open_simulator(request)) as simulator:
        return simulator.evaluate(Groups.singles(members), scaling, seeds)


def score_gaits(policies: Sequence[Policy]) -> Figures:
    played = play(policies)
    measures = played.mean_measures()
    cells = (measures["foot_contact"].numpy() * SIDE).clip(0, SIDE - 1).astype(int) @ [SIDE, 1]
    returns = played.fitness.numpy()

    def qd_score(objectives: np.ndarray) -> float:
        best = np.zeros(SIDE**2)
        np.maximum.at(best, cells, objectives)
        return best.sum()

    return {
        "qd_score": qd_score(returns),
        "qd_score_without_bonus": qd_score(returns - measures["survival_bonus"].numpy()),
        "coverage": len(set(cells)) / SIDE**2,
        "best": returns.max(),
    }


def hypervolume(policies: Sequence[Policy]) -> float:
    played = play(policies)
    points = np.column_stack([played.fitness, played.mean_measures()["effort"]])
    return moocore.hypervolume(points, [0, 1], maximise=[True, False])


@contextmanager
def trained(env: Any, **settings: Any) -> Iterator[neuroevo.Run]:
    with tempfile.TemporaryDirectory() as folder:
        yield neuroevo.train(env, out=Path(folder, "run"), quiet=True, test_episodes=0, **settings)


def _within(steps: int, entries: int) -> Callable[..., bool]:
    """Makes a callback that stops a run in time to score so many entries again, in full."""
    return lambda row: simulated_steps(row) + entries * 32 * 1000 >= steps


def _medians(runs: Sequence[Figures]) -> Figures:
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


def pyribs_gaits(seed: int) -> Figures:
    example = import_module(str(PYRIBS_EXAMPLE))
    with neuroevo.Evaluator("Walker2d-v5", policy="linear") as evaluator:
        archive, steps = example.find_gaits(evaluator, example.GENERATIONS, seed)
        policies = list(map(evaluator.policy, archive.data("solution")))
    return score_gaits(policies) | {"env_steps": steps}


def gaits(device: str) -> Figures:
    """Walker2d by foot_contact, against examples/pyribs_walker.py at its env steps; 3 seeds."""
    theirs = list(map(pyribs_gaits, SEEDS))
    ours = []
    for seed, peer in zip(SEEDS, theirs, strict=True):
        stop = _within(peer["env_steps"], 2 * SIDE**2 + 50)
        limits = {"generations": 10**6, "callbacks": stop, "threads": 1}
        began = time.process_time()
        with trained("Walker2d-v5", seed=seed, **limits, **GAITS) as run:
            reported = {"core_seconds": time.process_time() - began}
            reported["reported_coverage"] = run.summary["archive"]["coverage"]
            ours.append(score_gaits([entry.policy for entry in run.archive]) | reported)
    return {"neuroevo": _medians(ours), "pyribs": _medians(theirs), "by_seed": [ours, theirs]}


def pymoo_front(seed: int, steps: int) -> list[Policy]:
    """pymoo's NSGA-II with its own operators, on linear policies with a fixed normalizer."""
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.core.problem import Problem

    with neuroevo.Evaluator("Hopper-v5", policy="linear") as evaluator:
        size = evaluator.parameters
        warm_up = evaluator(np.random.default_rng(seed).normal(0, 0.1, (256, size)))
        evaluator.update_normalizer(warm_up)
        steps -= int(warm_up.lengths.sum())
        search = NSGA2(pop_size=128).setup(Problem(size, 2, xl=-1.0, xu=1.0), seed=seed)
        while steps > 0:
            members = search.ask()
            played = evaluator(members.get("X"), range(4))
            costs = np.column_stack([-played.fitness, played.measures["effort"].mean(1)])
            search.tell(members.set("F", np.nan_to_num(costs, posinf=1e9)))
            steps -= int(played.lengths.sum())
        return list(map(evaluator.policy, search.pop.get("X")))


def trade_off(device: str, steps: int = 100_000_000) -> Figures:
    """Hopper's hypervolume of return against effort, from (0, 1), against pymoo; 3 seeds."""
    runs = []
    for seed in SEEDS:
        stop = _within(steps, 256)
        with trained("Hopper-v5", seed=seed, generations=10**6, callbacks=stop, **TRADE_OFF) as run:
            ours = hypervolume([entry.policy for entry in run.archive])
        runs.append({"neuroevo": ours, "pymoo": hypervolume(pymoo_front(seed, steps))})
    return _medians(runs) | {"by_seed": runs}


def _rate_pair(env: str, generations: int, **settings: Any) -> Pair:
    """Times a run, and then an Evaluator on each generation's members with the same seeds."""
    batches = []
    play_members = MemberScorer.play

    def noting(scorer: MemberScorer, members: Any, scaling: Any, seeds: Any, *more: Any) -> Any:
        batches.append((scorer.context.problem.controller, members, scaling, seeds))
        return play_members(scorer, members, scaling, seeds, *more)

    MemberScorer.play = noting
    try:
        rows = history(env, generations=generations, **settings)
    finally:
        MemberScorer.play = play_members
    seconds = steps = 0.0
    with neuroevo.Evaluator(env, policy="linear") as evaluator:
        evaluator.update_normalizer(evaluator(evaluator.initial()))
        own = torch.tensor(evaluator.policy(evaluator.initial()).observation_scaling)
        for controller, members, scaling, seeds in batches[1 : generations - 1]:
            genomes = controller.renormalized(members, scaling, own.repeat(len(members), 1, 1))
            began = time.perf_counter()
            steps += int(evaluator(genomes.genomes, seeds).lengths.sum())
            seconds += time.perf_counter() - began
    first, last = rows[0], rows[-2]
    rate = (simulated_steps(last) - simulated_steps(first)) / (last["seconds"] - first["seconds"])
    return Pair(rate, steps / seconds)


def archive_rate(device: str) -> Figures:
    """Each algorithm's env steps per second over the bare Evaluator's on the same members."""
    figures = {}
    for env, settings in (("Walker2d-v5", GAITS), ("Hopper-v5", TRADE_OFF)):
        for population, generations in ((256, 150), (4096, 20)):
            pairs = [_rate_pair(env, generations, population=population, **settings) for _ in SEEDS]
            figures[f"{settings['algo']} {population}"] = median_pair(pairs).ratio
    return figures


class _Dials(neuroevo.NumpyTask):
    """Has Walker2d's spaces and costs next to nothing, so that the archive's own cost shows."""

    action_space = gym.spaces.Box(-1, 1, (6,))
    max_episode_steps = 10

    def start(self, random: Any) -> Any:
        return {"x": random.normal(size=17)}

    def next_state(self, state: Any, action: Any, random: Any) -> Any:
        return {}

    def observe(self, state: Any, random: Any) -> Any:
        return np.ones(17)

    def reward(self, state: Any, action: Any) -> Any:
        return 1 - action[5] ** 2

    def measures(self, state: Any, action: Any) -> Any:
        return {"plane": action[:2], "all": action[:4]}


def archive_size(device: str) -> Figures:
    """Networks of 32 units in 1,000 and 10,000 cells that all get filled: seconds and MB."""
    figures = {}
    for kind, cells in (("plane", (40, 25)), ("plane", (100, 100)), ("all", 1000), ("all", 10_000)):
        began = time.perf_counter()
        search = {"algo": "map-elites", "descriptors": kind, "cells": cells, "bounds": (-1, 1)}
        with trained(_Dials, generations=400, hidden=32, **search) as run:
            figures[f"{kind} {np.prod(cells)}"] = {
                "seconds": time.perf_counter() - began,
                "entries": len(run.archive),
                **{name: (run.path / name).stat().st_size / 1e6 for name in (ARCHIVE, CHECKPOINT)},
            }
    return figures
