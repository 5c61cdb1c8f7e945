"""Searches that run side by side, and the migration between them."""

from neuroevo.islands.formulas import DistillationIsland, FormulaIsland
from neuroevo.islands.island import Island
from neuroevo.islands.networks import NetworkIsland
from neuroevo.plan import Plan


def make_island(plan: Plan, index: int) -> Island:
    kind = DistillationIsland if plan.lesson else FormulaIsland if plan.controller.kind == "tree" else NetworkIsland
    return kind(plan, index)
