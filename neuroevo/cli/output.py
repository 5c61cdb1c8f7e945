"""What several commands print."""

import json
import math
from collections.abc import Sequence
from typing import Any

from neuroevo.controllers.controller import Policy
from neuroevo.system.console import printable, table_text

_MAPPINGS = {"Box": "each clipped to its range", "Discrete": "the largest is chosen"}


def print_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    print(table_text(rows, indent))


def print_formulas(policy: Policy) -> None:
    if policy.named_formulas:
        mapping = _MAPPINGS.get(policy.task.action_space["type"], "mapped into the action space")
        print(f"formulas ({policy.size} nodes; {mapping}):")
        for name, formula in policy.named_formulas.items():
            print(printable(f"  {name} = {formula}"))


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: Any) -> None:
    """With null for NaN and the infinities, which JSON lacks."""
    print(json.dumps(_strict(value)))
