"""Finds formulas that correlate with y, and little with each other."""

from collections.abc import Iterator, Sequence

import numpy as np

from neuroevo.kernels.launch import torch_threads
from neuroevo.regression.examples import MOST_ROWS, Examples, View, column_of
from neuroevo.regression.plan import Plan
from neuroevo.regression.search import SEARCH_ROWS, Generation, generations_of, search_sample
from neuroevo.trees.simplify import simplify
from neuroevo.trees.tree import Tree, constant, with_printed_constants

CANDIDATES_PER_FEATURE = 3
MAX_CORRELATION = 0.99  # two columns that correlate more count as the same feature


def _ranked_trees(generations: Sequence[Generation]) -> Iterator[Tree]:
    """Yields the smallest member at each level of accuracy, from the most accurate down."""
    accuracy = np.concatenate([each.accuracy.cpu().numpy() for each in generations])
    nodes = np.concatenate([each.population.nodes.cpu().numpy() for each in generations])
    levels = np.rint(100 * np.log(accuracy + 1e-6))  # 1% apart
    order = np.lexsort((nodes, -levels))
    _, firsts = np.unique(-levels[order], return_index=True)
    for index in order[firsts].tolist():
        generation, member = divmod(index, len(generations[0].population))
        yield simplify(generations[generation].population.trees(member)[0])


def _distinct(trees: Iterator[Tree], x: np.ndarray, count: int) -> dict[Tree, np.ndarray]:
    """Keeps the first trees that vary and are unlike any earlier one, with their unit columns."""
    kept: dict[Tree, np.ndarray] = {}
    for tree in trees:
        values = column_of(tree, x).clip(-1e38, 1e38)
        centered = values - values.mean()
        length = np.linalg.norm(centered)
        if length <= 1e-9 * np.linalg.norm(values):
            continue
        column = centered / length
        if all(abs(column @ other) <= MAX_CORRELATION for other in kept.values()):
            kept[tree] = column
        if len(kept) == count:
            break
    return kept


def _least_correlated(candidates: dict[Tree, np.ndarray], count: int) -> list[Tree]:
    """Picks the first tree, then each time the one whose highest correlation is lowest."""
    trees = list(candidates)
    columns = np.stack(list(candidates.values()))
    correlations = abs(columns @ columns.T)
    chosen = [0]
    while len(chosen) < min(count, len(trees)):
        chosen.append(int(correlations[chosen].max(0).argmin()))
    return [trees[index] for index in chosen]


def find_features(examples: Examples, plan: Plan, seed: int, count: int) -> list[Tree]:
    """Finds at most `count` distinct formulas over the raw columns; a lone 0 if none varies."""
    generator = np.random.default_rng(seed)
    view = View.standardized(examples.sample(MOST_ROWS, generator))
    searched = view.of(search_sample(examples, plan, generator))
    with torch_threads(1):
        generations = generations_of(searched, plan, seed)
        # The last generation may be all of one shape. The first is random, so it has others.
        first = next(generations)
        last = first
        for generation in generations:
            last = generation

    trees = map(with_printed_constants, _ranked_trees([last, first]))
    x = searched.sample(SEARCH_ROWS, generator).x
    candidates = _distinct(trees, x, CANDIDATES_PER_FEATURE * count)
    if not candidates:
        return [constant(0)]
    return [view.on_raw_columns(tree) for tree in _least_correlated(candidates, count)]
