"""Operon's GPops/s on trees of about 57 nodes: `operon_trees.py CORES TREES ROWS FUNCTION...`.

It gives the better of Operon's own threads and a process on each core.
"""

import json
import multiprocessing
import statistics
import sys
import timeit

import numpy as np
import pyoperon

CORES = int(sys.argv[1])
TREES = int(sys.argv[2])
ROWS = int(sys.argv[3])
table = np.random.default_rng(0).uniform(-1, 1, (11, ROWS)).astype(np.float32).T
dataset = pyoperon.Dataset(table)
random = pyoperon.RandomGenerator(0)
problem = pyoperon.Problem(dataset)
kinds = [
    getattr(pyoperon.NodeType, name.title()) for name in ("constant", "variable", *sys.argv[4:])
]
problem.ConfigurePrimitiveSet(sum(map(int, kinds)))
grammar = problem.PrimitiveSet
grow = pyoperon.BalancedTreeCreator(
    grammar, [each.Hash for each in dataset.Variables if each.Index < 10], 0.0
)
forest = [grow(random, 50 + index % 15, 1, 100) for index in range(TREES)]
weigh = pyoperon.NormalCoefficientInitializer()
weigh.ParameterizeDistribution(0, 1)
for tree in forest:
    weigh(random, tree)


def rate(threads: int) -> float:
    results = np.ones(TREES * ROWS, np.float32)
    rows = pyoperon.Range(0, ROWS)
    times = timeit.repeat(
        lambda: pyoperon.EvaluateTrees(forest, dataset, rows, results, threads), number=1, repeat=6
    )
    return sum(tree.Length for tree in forest) * ROWS / statistics.median(times[1:])


with multiprocessing.get_context("fork").Pool(CORES) as pool:
    in_processes = sum(pool.map(rate, [1] * CORES, 1))
print(json.dumps({"rate": max(in_processes, rate(CORES))}))
