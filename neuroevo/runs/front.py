"""The Pareto front of a tree run: each formula that no smaller or equal one matches in held-out return."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from neuroevo.controllers.policy import TreePolicy
from neuroevo.controllers.policy_file import save_policy
from neuroevo.system.console import warn
from neuroevo.system.files import write_atomically

FRONT = "front.json"


def pareto_front(policies: Iterable[TreePolicy]) -> list[TreePolicy]:
    """From the smallest to the best. Of equals, the first."""
    front: list[TreePolicy] = []
    for policy in sorted(policies, key=lambda each: (each.nodes, -each.details["eval_return"])):
        if not front or policy.details["eval_return"] > front[-1].details["eval_return"]:
            front.append(policy)
    return front


def save_front(folder: Path, front: list[TreePolicy]) -> None:
    """A policy file for each, and a listing. A file's name holds its origin, so it is written only once."""
    (folder / "front").mkdir(exist_ok=True)
    listing = []
    for policy in front:
        details = policy.details
        name = f"front/{policy.nodes}-nodes-{details['generation']}-{details['island']}.safetensors"
        if not (folder / name).exists():
            save_policy(policy, folder / name)
        listing.append(
            {
                "nodes": policy.nodes,
                "eval_return": details["eval_return"],
                "policy": name,
                "formulas": policy.formulas,
            }
        )
    write_atomically(folder / FRONT, json.dumps(listing, indent=2).encode())
    for stale in set(folder.glob("front/*-nodes-*-*.safetensors")) - {
        folder / entry["policy"] for entry in listing
    }:
        stale.unlink()


def read_front(folder: Path) -> list[dict[str, Any]]:
    """The listing; empty if the run has none."""
    if not (folder / FRONT).exists():
        return []
    try:
        return [
            {"nodes": int(each["nodes"]), "eval_return": float(each["eval_return"])}
            | {"formulas": list(map(str, each["formulas"]))}
            for each in json.loads((folder / FRONT).read_bytes())
        ]
    except (LookupError, TypeError, ValueError):
        warn(f"passing over {folder / FRONT}, which is damaged")
        return []
