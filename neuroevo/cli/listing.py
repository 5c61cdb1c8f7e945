"""Show the tasks with presets, the algorithms and the shipped policies."""

from neuroevo.cli.flags import Parser
from neuroevo.controllers.policy_file import load, shipped_policies
from neuroevo.settings.config import Config
from neuroevo.settings.presets import presets, read_preset
from neuroevo.settings.registry import ALGORITHMS, CONTROLLERS
from neuroevo.system.console import table_text
from neuroevo.system.numbers import return_text


def add_arguments(parser: Parser) -> None:
    """Adds nothing, since the command has no arguments."""


def run() -> None:
    print("Tasks with presets (any other Gymnasium id, MODULE:ID or FILE.py:FACTORY trains too)")
    tasks = [("task", "default", "has settings for")]
    for task in presets():
        preset = read_preset(task)
        tuned = ", ".join(algo for algo in ALGORITHMS if algo in preset)
        tasks.append((task, preset.get("algo", Config.algo), tuned))
    print(table_text(tasks, "  "))

    print(f"\nAlgorithms: {', '.join(ALGORITHMS)}, or your own as FILE.py:CLASS")
    print(f"Controllers: {', '.join(CONTROLLERS)}")
    print("\nShipped policies (neuroevo replay NAME)")
    policies = [("name", "task", "is", "return")]
    for name, path in shipped_policies().items():
        policy = load(path)
        details = policy.details
        kind = f"{details['origin']} formula" if "origin" in details else policy.kind
        policies.append((name, policy.task.env, kind, return_text(details["score"])))
    print(table_text(policies, "  "))
