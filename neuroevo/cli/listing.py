"""Show the tasks with presets, the algorithms and the shipped policies."""

from neuroevo.cli.flags import Parser
from neuroevo.cli.output import print_table
from neuroevo.controllers.policy_file import load, shipped_policies
from neuroevo.settings.config import ALGORITHM_SETTINGS, BUILT_IN_POLICIES, Config
from neuroevo.settings.layers import presets, read_file
from neuroevo.system.numbers import return_text


def add_arguments(parser: Parser) -> None:
    """There are none."""


def run() -> None:
    print("Tasks with presets (any other Gymnasium id, MODULE:ID or FILE.py:FACTORY trains too)")
    rows = [("task", "default", "has settings for")]
    for task, path in presets().items():
        preset = read_file(path)
        rows.append(
            (
                task,
                preset.get("algo", Config.algo),
                ", ".join(algo for algo in ALGORITHM_SETTINGS if algo in preset),
            )
        )
    print_table(rows, "  ")
    print(
        f"\nAlgorithms: {', '.join(ALGORITHM_SETTINGS)}\nControllers: {', '.join(BUILT_IN_POLICIES)}"
    )
    print("\nShipped policies (neuroevo replay NAME)")
    policies = [("name", "task", "is", "return")]
    for name, path in shipped_policies().items():
        policy = load(path)
        kind = f"{policy.details['origin']} formula" if "origin" in policy.details else policy.kind
        policies.append((name, policy.task.env, kind, return_text(policy.details["score"])))
    print_table(policies, "  ")
