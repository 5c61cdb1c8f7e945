"""What evaluating trees costs besides the arithmetic: operators, waits and compiles."""

import pytest
import torch

from benchmarks.host_calls import host_calls
from neuroevo import Forest
from neuroevo.controllers.formulas import ForestPopulation
from support.data_workloads import as_large_work
from support.helpers import key, random_trees
from support.workloads import kernels_of


@pytest.mark.parametrize(
    "read", [bool, int, torch.Tensor.tolist, torch.Tensor.numpy, torch.Tensor.nonzero]
)
def test_each_way_to_wait_is_counted(read):
    values = torch.ones(1)
    calls = host_calls(lambda: read(values + 1))
    assert calls.operators >= 2
    assert calls.waits == 1


@pytest.mark.parametrize(("rows", "outputs", "most"), [(4, 1, 5), (64, 1, 4), (1300, 2, 5)])
def test_loss_and_predict_take_few_operators_and_one_wait(rows, outputs, most, device):
    forest = random_trees(3, outputs=outputs, device=device)
    table = key(1, device=device).normal(rows, 3 + outputs)
    x = table[:, :3]
    y = table[:, 3:].squeeze(1)
    loss = host_calls(lambda: forest.loss(x, y))
    predict = host_calls(lambda: forest.predict(x))
    assert loss.operators <= most
    assert predict.operators <= 5
    assert loss.waits == predict.waits == 1


def test_large_work_takes_no_more_operators_or_waits():
    forest = Forest.parse(["x0 * x1 - x2"])
    x = key(1).normal(1300, 3)
    y = x[:, 0]
    with as_large_work():
        calls = host_calls(lambda: forest.loss(x, y))
    assert calls.operators <= 5
    assert calls.waits == 1


def test_a_population_gives_its_genes_and_statistics_without_a_wait():
    population = ForestPopulation(random_trees(5, outputs=6))
    assert host_calls(population.genes) == (1, 0, 0)
    assert host_calls(population.statistics) == (2, 0, 0)


def data_kernels(monkeypatch, *texts):
    """The builds of the data kernel that the loss of each formula in turn takes."""
    x = key(1).normal(300, 3)
    calls = [lambda text=text: Forest.parse([text]).loss(x, x[:, 0]) for text in texts]
    return [kernel for kernel in kernels_of(monkeypatch, *calls) if kernel.name == "tree_data"]


def test_small_work_shares_one_kernel(monkeypatch):
    assert len(data_kernels(monkeypatch, "1", "x0 * x1", "if(x2, sin(x0), 2)")) == 1


def test_large_work_compiles_the_functions_in_use_and_again_only_for_a_new_one(monkeypatch):
    with as_large_work():
        texts = ("x0 * x1 - x2", "x0 - 1", "2", "abs(x0)", "abs(x0 * x1)", "x0 * x1")
        first, second = data_kernels(monkeypatch, *texts)
    assert first.specialization.count("ARY(") == 2
    assert second.specialization.count("ARY(") == 3
