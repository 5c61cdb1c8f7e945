"""Text files of formulas: one a line and an output, each with an optional `name =`. A # starts a comment."""

from pathlib import Path

from neuroevo.controllers.controller import TaskInfo
from neuroevo.controllers.policy import TreePolicy
from neuroevo.errors import UserError, unknown
from neuroevo.system.files import read_text
from neuroevo.trees.text import parse_tree
from neuroevo.trees.tree import Tree


def is_formula_file(name: str) -> bool:
    return Path(name).suffix.lower() == ".txt"


def read_formulas(path: Path, task: TaskInfo) -> TreePolicy:
    """Lines without names take the outputs that no line names, in order."""
    named: dict[str, Tree] = {}
    unnamed: list[Tree] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        name, equals, formula = line.partition("#")[0].rpartition("=")
        if not equals and not formula.strip():
            continue
        try:
            # Blanking the name keeps the columns of a mistake those of the file.
            tree, name = (
                parse_tree(" " * len(name + equals) + formula, task.observation_names),
                name.strip(),
            )
            if equals and name not in task.action_names:
                raise unknown("output", name, task.action_names)
            if name in named:
                raise UserError(f"{name} has a formula already")
        except UserError as error:
            raise UserError(f"{path}, line {number}: {error}") from None
        named.update({name: tree}) if equals else unnamed.append(tree)
    if len(named) + len(unnamed) != len(task.action_names):
        raise UserError(
            f"{path} has {len(named) + len(unnamed)} formulas, "
            f"and {task.env} needs one for each of {', '.join(task.action_names)}"
        )
    return TreePolicy(task, {}, [named.get(name) or unnamed.pop(0) for name in task.action_names])
