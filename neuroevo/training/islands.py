"""Searches that run side by side, and the migration between them."""

from neuroevo.training.formulas import DistillationIsland, FormulaIsland
from neuroevo.training.island import Island
from neuroevo.training.networks import NetworkIsland
from neuroevo.training.plan import Plan


def make_island(plan: Plan, index: int) -> Island:
    kind = (
        DistillationIsland
        if plan.lesson
        else FormulaIsland
        if plan.controller.kind == "tree"
        else NetworkIsland
    )
    return kind(plan, index)
