"""The tree engine on data.

GPops/s is nodes x rows / seconds, with leaves counted and padding not.
"""

import functools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from benchmarks.host_calls import host_calls
from benchmarks.measure import Figures
from neuroevo import Forest
from neuroevo.algorithms import Breeder, GeneticProgramming
from neuroevo.controllers.formulas import ForestPopulation
from neuroevo.trees.tiling import STRATEGIES

ARITHMETIC = "add sub mul div"
FUNCTION_SETS = {"arithmetic": ARITHMETIC, "transcendental": ARITHMETIC + " sin cos tanh"}
SHAPES = ((1024, 2000), (65536, 250))  # rows and trees


def _seconds(call: Callable[[], Any], device: str, budget: float = 0.6) -> float:
    """The median of the calls that fit in the budget, after one to warm up."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < budget:
        start = time.perf_counter()
        call()
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def trees_of_57_nodes(count: int, functions: str, device: str) -> Forest:
    depth = 5 if functions == ARITHMETIC else 8
    breeder = Breeder(10, device=device, functions=functions, max_nodes=65, depth=depth)
    found: list[Forest] = []
    while sum(len(part) for part in found) < count:
        forest = breeder.mutate(breeder.random(20_000), "delete")
        found.append(forest[(forest.nodes >= 50) & (forest.nodes <= 61)])
    return Forest.concatenate(found)[:count]


def rate(forest: Forest, rows: int, device: str, strategy: str = "auto") -> float:
    table = (2 * torch.rand(rows, 11, generator=torch.Generator().manual_seed(0)) - 1).to(device)
    seconds = _seconds(lambda: forest.loss(table[:, :10], table[:, 10], strategy), device)
    return int(forest.nodes.sum()) * rows / seconds


def gpops(device: str) -> Figures:
    """GPops/s of forest.loss for trees of about 57 nodes: 2,000 on 1,024 rows, 250 on 65,536."""
    figures = {}
    for name, functions in FUNCTION_SETS.items():
        forest = trees_of_57_nodes(2000, functions, device)
        figures[name] = {"mean_nodes": float(forest.nodes.float().mean())}
        figures[name] |= {str(rows): rate(forest[:count], rows, device) for rows, count in SHAPES}
    return figures


def strategies(device: str) -> Figures:
    """GPops/s of each strategy over a grid of trees x rows."""
    most = 1e8 if device == "cpu" else 2e10  # trees x rows
    forest = trees_of_57_nodes(10_000 if device == "cpu" else 100_000, ARITHMETIC, device)
    grid = [
        (trees, rows)
        for trees in (100, 10_000, 100_000)
        for rows in (4, 1024, 65536, 2**20)
        if trees * rows <= most
    ]
    return {
        strategy: {
            f"{trees}x{rows}": rate(forest[:trees], rows, device, strategy)
            for trees, rows in grid
            if trees <= len(forest) and (strategy != "pairs" or trees * rows <= 2e7)
        }
        for strategy in STRATEGIES
    }


def tree_calls(device: str) -> Figures:
    """Operators, waits for the device and seconds in one call on a single tree: the fixed cost."""
    forest = trees_of_57_nodes(1, ARITHMETIC, device)
    population = ForestPopulation(forest)
    calls = {"genes": population.genes, "statistics": population.statistics}
    for rows in (64, 4096):
        table = torch.rand(rows, 11, generator=torch.Generator().manual_seed(0)).to(device)
        calls[f"loss {rows}"] = functools.partial(forest.loss, table[:, :10], table[:, 10])
        calls[f"predict {rows}"] = functools.partial(forest.predict, table[:, :10])
    return {
        name: host_calls(call)._asdict() | {"seconds": _seconds(call, device, budget=0.1)}
        for name, call in calls.items()
    }


def _medians(trials: list[Figures]) -> Figures:
    return {name: float(np.median([trial[name] for trial in trials])) for name in trials[0]}


def _timed_generation(search: GeneticProgramming, x: torch.Tensor, y: torch.Tensor) -> Figures:
    start = time.perf_counter()
    losses = search.ask().loss(x, y).cpu()
    evaluated = time.perf_counter()
    search.tell(-losses)
    nodes = float(search.ask().nodes.float().mean())
    bred = time.perf_counter()
    return {"evaluation": evaluated - start, "breeding": bred - evaluated, "mean_nodes": nodes}


def generation(device: str) -> Figures:
    """Seconds per generation of 50,000 and of 500,000 trees, and the peak memory.

    The trees have up to 64 nodes, and are scored on 1,024 rows.
    """
    x = torch.rand(1024, 10, generator=torch.Generator().manual_seed(0)).to(device)
    y = x[:, 0] * x[:, 1] + x[:, 2].sin()
    figures = {}
    for population in (50_000, 500_000):
        search = GeneticProgramming(10, device=device, population=population, max_nodes=64, depth=6)
        trials = [_timed_generation(search, x, y) for _ in range(6)]
        figures[str(population)] = _medians(trials[1:])
    import resource  # which Windows lacks, and the tests import this file

    return figures | {"peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


class Law(NamedTuple):
    """A function of one variable, and the range that it is sampled on."""

    function: Callable[[np.ndarray], Any]
    low: float = -1
    high: float = 1


class Problem(NamedTuple):
    name: str
    x: np.ndarray
    y: np.ndarray
    has_classes: bool = False


def _polynomial(degree: int, x: np.ndarray) -> Any:
    return sum(x**power for power in range(1, degree + 1))


NGUYEN = [
    *(Law(functools.partial(_polynomial, degree)) for degree in (3, 4, 5, 6)),
    Law(lambda x: np.sin(x**2) * np.cos(x) - 1),
    Law(lambda x: np.sin(x) + np.sin(x + x**2)),
    Law(lambda x: np.log(x + 1) + np.log(x**2 + 1), 0, 2),
    Law(np.sqrt, 0, 4),
]


def _problems(seed: int) -> Iterator[Problem]:
    from sklearn.datasets import load_breast_cancer, load_diabetes

    draw = np.random.default_rng(seed).uniform
    for number, law in enumerate(NGUYEN, 1):
        x = draw(law.low, law.high, (400, 1))
        yield Problem(f"Nguyen-{number}", x, law.function(x[:, 0]))
    x = draw(-5, 5, (900, 2))
    yield Problem("Pagie-1", x, (1 / (1 + x**-4.0)).sum(1))
    diabetes = load_diabetes()
    yield Problem("diabetes", diabetes.data, diabetes.target)
    cancer = load_breast_cancer()
    yield Problem("breast cancer", cancer.data, cancer.target, has_classes=True)


def _against_gplearn(problem: Problem, seed: int, device: str) -> Figures:
    from gplearn import genetic
    from sklearn.model_selection import train_test_split

    from neuroevo import estimators

    functions = ("add", "sub", "mul", "div", "sin", "cos", "log", "sqrt")
    kind = "SymbolicClassifier" if problem.has_classes else "SymbolicRegressor"
    loss = {} if problem.has_classes else {"metric": "mse"}
    x_train, x_test, y_train, y_test = train_test_split(
        problem.x, problem.y, test_size=0.25, random_state=seed
    )
    theirs = getattr(genetic, kind)(
        generations=5, function_set=functions, random_state=seed, **loss
    )
    start = time.perf_counter()
    theirs.fit(x_train, y_train)
    allowed = time.perf_counter() - start
    ours = getattr(estimators, kind)(
        generations=10**6,
        time_limit=0.7 * allowed,
        functions=functions,
        device=device,
        random_state=seed,
    )
    ours.fit(x_train, y_train)
    return {
        "error": np.mean((ours.predict(x_test) - y_test) ** 2),
        "gplearn_error": np.mean((theirs.predict(x_test) - y_test) ** 2),
        "seconds": time.perf_counter() - start - allowed,
        "gplearn_seconds": allowed,
    }


def regression(device: str) -> Figures:
    """Validation error against gplearn's (pip install gplearn), given the time that gplearn took.

    Each figure is the median of 3 seeds.
    """
    from neuroevo.estimators import SymbolicRegressor

    SymbolicRegressor(generations=2).fit(np.eye(20), np.arange(20))  # compiles
    trials: dict[str, list[Figures]] = {}
    for seed in range(3):
        for problem in _problems(seed):
            trials.setdefault(problem.name, []).append(_against_gplearn(problem, seed, device))
    return {name: _medians(own) for name, own in trials.items()}
