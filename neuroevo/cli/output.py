"""What several commands print."""

import json
from typing import Any

from neuroevo.controllers.controller import Policy
from neuroevo.system.console import printable

_MAPPINGS = {"Box": "each clipped to its range", "Discrete": "the largest is chosen"}


def print_formulas(policy: Policy) -> None:
    if policy.named_formulas:
        mapping = _MAPPINGS.get(policy.task.action_space["type"], "mapped into the action space")
        print(f"formulas ({policy.size} nodes; {mapping}):")
        for name, formula in policy.named_formulas.items():
            print(printable(f"  {name} = {formula}"))


def print_json(value: Any) -> None:
    """Prints strict JSON, with null for NaN and the infinities."""
    strict = json.loads(json.dumps(value), parse_constant=lambda name: None)
    print(json.dumps(strict))
