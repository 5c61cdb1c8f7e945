"""Small calls that launch the kernels for trees on data, as small work and as large."""

from unittest import mock

from neuroevo import Forest
from neuroevo.trees import tiling
from support.helpers import CPU, key, random_trees


def as_large_work():
    """Within this, any forest gets a kernel of its own, and a warp takes several trees."""
    return mock.patch.multiple(tiling, MANY_TREES=1, LARGE_WORK=1, FULL_GPU=4, _function_sets=[])


def data(strategy, device=CPU):
    forest = random_trees(9, outputs=2, functions=("add", "mul", "tanh", "if"), device=device)
    rows = 70 if strategy == "constant" else 150  # a warp's short tiles, or its long ones
    predictions = forest.predict(key(1, device=device).normal(rows, 3), strategy)

    # On a GPU this is two chunks, the last of them ragged, and seven trees for blocks of six. Back
    # ends add the squares in different orders, so the errors are whole numbers, which sum exactly.
    texts = [f"(x0 - {number}) * (x1 - x2) - if(x0, x1, 3)" for number in range(7)]
    table = key(2, device=device).normal(1300, 4).round()
    with as_large_work():
        losses = Forest.parse(texts).to(device).loss(table[:, 1:], table[:, 0], strategy)
    return [predictions, losses]
