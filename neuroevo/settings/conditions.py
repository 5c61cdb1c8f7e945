"""When the settings of a run have an effect. Each option lists its own as `when`."""

from collections.abc import Mapping
from typing import Any

from neuroevo.settings.fields import Condition, flag
from neuroevo.settings.registry import CONTROLLERS, controller_row
from neuroevo.system.resources import under_torchrun


def chosen(name: str, choice: str) -> Condition:
    return Condition(lambda values: values[name] == choice, f"without {flag(name)} {choice}")


def above_zero(name: str) -> Condition:
    return Condition(lambda values: values[name] > 0, f"while {flag(name)} is 0")


def below_one(name: str) -> Condition:
    return Condition(lambda values: values[name] < 1, f"while {flag(name)} is 1")


def _breeds(values: Mapping[str, Any]) -> bool:
    return "selection" in values


def _is_formulas(values: Mapping[str, Any]) -> bool:
    return controller_row(values["policy"]).genome == "trees"


ISLANDS = Condition(lambda values: values["islands"] > 1, "on a single island; add --islands N")
EVOLUTION = Condition(lambda values: "population" in values, "with a gradient learner such as ppo")
HAS_MEMBERS = Condition(
    lambda values: EVOLUTION.holds(values) or values.get("refine_after", 0) > 0, EVOLUTION.otherwise
)
SEPARATE = Condition(lambda values: "retest_share" not in values, "when islands share an archive")
MIGRATION = (EVOLUTION, SEPARATE, ISLANDS, above_zero("migration_every"))
BREEDING = Condition(_breeds, "on a search distribution, whose migrant is its center")
DISTRIBUTION = Condition(lambda values: not _breeds(values), "on an algorithm that breeds")
NO_FIXED_RESTARTS = Condition(lambda values: not values["restart_after"], "with --restart-after")
RANKS = Condition(
    lambda values: values["processes"] > 1 or under_torchrun(),
    "on a single rank",
)
WANDB = Condition(lambda values: "wandb" in values["logger"], "without --logger wandb")
DASHBOARD = Condition(lambda values: set(values["logger"]) != {"none"}, "under --logger none")
FORMULAS = Condition(_is_formulas, "on a network; add --policy tree")
REMEMBERS = Condition(_is_formulas, "on a network; --policy recurrent has a memory of its own")
NETWORKS = Condition(lambda values: not _is_formulas(values), "on formulas")
USES_SCALES = Condition(
    lambda values: not _is_formulas(values) or values.get("family_size", 1) > 1,
    "on formulas, which read raw observations",
)
BUILT_IN = Condition(lambda values: values["policy"] in CONTROLLERS, "on a module of your own")
HIDDEN_LAYERS = Condition(
    lambda values: controller_row(values["policy"]).uses_hidden,
    "on a policy with no hidden layers",
)
