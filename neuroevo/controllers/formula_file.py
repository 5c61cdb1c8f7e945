"""Text files of formulas: one per line and output, with an optional `name =` and # comments."""

import re
from pathlib import Path

from neuroevo.controllers.formulas import TreePolicy
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError, unknown
from neuroevo.system.files import read_text
from neuroevo.trees.text import parse_tree
from neuroevo.trees.tree import Tree


def is_formula_file(name: str) -> bool:
    return Path(name).suffix.lower() == ".txt"


def _split(line: str) -> tuple[str, str]:
    """The name before a line's `=`, which may be empty, and its formula."""
    *targets, formula = re.split(r"(?<![<>])=", line)
    return "=".join(targets).strip(), formula


def read_formulas(path: Path, task: TaskInfo) -> TreePolicy:
    """Lines without names take the outputs that no line names, in order."""
    named: dict[str, Tree] = {}
    unnamed: list[Tree] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        code, _, _ = line.partition("#")
        if not code.strip():
            continue
        name, formula = _split(code)
        try:
            # Blanking the name keeps the columns of a mistake those of the file.
            tree = parse_tree(formula.rjust(len(code)), task.observation_names)
            if name and name not in task.action_names:
                raise unknown("output", name, task.action_names)
            if name in named:
                raise UserError(f"{name} has a formula already")
        except UserError as error:
            raise UserError(f"{path}, line {number}: {error}") from None
        if name:
            named[name] = tree
        else:
            unnamed.append(tree)

    count = len(named) + len(unnamed)
    if count != len(task.action_names):
        raise UserError(
            f"{path} has {count} formulas, "
            f"and {task.env} needs one for each of {', '.join(task.action_names)}"
        )
    return TreePolicy(task, {}, [named.get(name) or unnamed.pop(0) for name in task.action_names])
