"""The tree engine on data. GPops/s is nodes x rows / seconds, with leaves counted and padding not."""

import resource
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from benchmarks.measure import Figures
from neuroevo import Forest
from neuroevo.algorithms import Breeder, GeneticProgramming
from neuroevo.trees.data import STRATEGIES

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
    breeder, found = (
        Breeder(
            10,
            device=device,
            functions=functions,
            max_nodes=65,
            depth=5 if functions == ARITHMETIC else 8,
        ),
        [],
    )
    while sum(map(len, found)) < count:
        forest = breeder.mutate(breeder.random(20_000), "delete")
        found.append(forest[(forest.nodes >= 50) & (forest.nodes <= 61)])
    return Forest.concatenate(found)[:count]


def rate(forest: Forest, rows: int, device: str, strategy: str = "auto") -> float:
    table = (2 * torch.rand(rows, 11, generator=torch.Generator().manual_seed(0)) - 1).to(device)
    return (
        int(forest.nodes.sum())
        * rows
        / _seconds(lambda: forest.loss(table[:, :10], table[:, 10], strategy), device)
    )


def gpops(device: str) -> Figures:
    """GPops/s of forest.loss for trees of about 57 nodes: 2,000 on 1,024 rows, and 250 on 65,536."""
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


def generation(device: str) -> Figures:
    """Seconds a generation of 50,000 and 500,000 trees of up to 64 nodes on 1,024 rows, and the peak memory."""
    x = torch.rand(1024, 10, generator=torch.Generator().manual_seed(0)).to(device)
    y, figures = x[:, 0] * x[:, 1] + x[:, 2].sin(), {}
    for population in (50_000, 500_000):
        search, times = (
            GeneticProgramming(10, device=device, population=population, max_nodes=64, depth=6),
            [],
        )
        for _ in range(6):
            start = time.perf_counter()
            losses = search.ask().loss(x, y).cpu()
            evaluated = time.perf_counter()
            search.tell(-losses)
            nodes = float(search.ask().nodes.float().mean())
            times.append((evaluated - start, time.perf_counter() - evaluated, nodes))
        figures[str(population)] = dict(
            zip(
                ("evaluation", "breeding", "mean_nodes"),
                np.median(times[1:], 0).tolist(),
                strict=True,
            )
        )
    return figures | {"peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


def _problems(seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    from sklearn.datasets import load_breast_cancer, load_diabetes

    draw = np.random.default_rng(seed).uniform
    laws: list[Callable[[np.ndarray], np.ndarray]] = [
        lambda x, n=n: sum(x**k for k in range(1, n + 1)) for n in (3, 4, 5, 6)
    ]  # type: ignore[misc]
    laws += [lambda x: np.sin(x**2) * np.cos(x) - 1, lambda x: np.sin(x) + np.sin(x + x**2)]
    laws += [lambda x: np.log(x + 1) + np.log(x**2 + 1), np.sqrt]
    for number, law in enumerate(laws, 1):
        x = draw(*{7: (0, 2), 8: (0, 4)}.get(number, (-1, 1)), (400, 1))
        yield f"Nguyen-{number}", x, law(x[:, 0])
    x = draw(-5, 5, (900, 2))
    yield "Pagie-1", x, (1 / (1 + x**-4.0)).sum(1)
    yield "diabetes", *load_diabetes(return_X_y=True)
    yield "breast cancer", *load_breast_cancer(return_X_y=True)


def regression(device: str) -> Figures:
    """Held-out error against gplearn's (pip install gplearn), given the time that gplearn took; median of 3 seeds."""
    from gplearn import genetic
    from sklearn.model_selection import train_test_split

    from neuroevo import estimators

    functions, errors = ("add", "sub", "mul", "div", "sin", "cos", "log", "sqrt"), {}
    estimators.SymbolicRegressor(generations=2).fit(np.eye(20), np.arange(20))  # compiles
    for seed in range(3):
        for name, x, y in _problems(seed):
            kind = "SymbolicClassifier" if name == "breast cancer" else "SymbolicRegressor"
            x_train, x_test, y_train, y_test = train_test_split(
                x, y, test_size=0.25, random_state=seed
            )
            loss = {} if name == "breast cancer" else {"metric": "mse"}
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
            row = [np.mean((model.predict(x_test) - y_test) ** 2) for model in (ours, theirs)]
            errors.setdefault(name, []).append(
                [*row, time.perf_counter() - start - allowed, allowed]
            )
    columns = ("error", "gplearn_error", "seconds", "gplearn_seconds")
    return {
        name: dict(zip(columns, np.median(rows, 0).tolist(), strict=True))
        for name, rows in errors.items()
    }
