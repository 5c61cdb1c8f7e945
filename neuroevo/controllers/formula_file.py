"""Text files of formulas: one per line and output, with an optional `name =` and # comments."""

import re
from pathlib import Path
from typing import NamedTuple

from neuroevo.controllers.formulas import TreePolicy, tree_names_of, variable_names_of
from neuroevo.controllers.task_info import TaskInfo
from neuroevo.errors import UserError, unknown
from neuroevo.settings.groups import MOST_MEMORY
from neuroevo.system.files import read_text
from neuroevo.trees.text import parse_tree
from neuroevo.trees.tree import Tree


class _Line(NamedTuple):
    number: int
    name: str  # empty if it has none
    formula: str  # with blanks for the name, so that the columns of a mistake are the file's


def is_formula_file(name: str) -> bool:
    return Path(name).suffix.lower() == ".txt"


def _lines(path: Path) -> list[_Line]:
    lines = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        code, _, _ = line.partition("#")
        if code.strip():
            *targets, formula = re.split(r"(?<![<>])=", code)
            lines.append(_Line(number, "=".join(targets).strip(), formula.rjust(len(code))))
    return lines


def _memory_of(lines: list[_Line], path: Path) -> int:
    names = {line.name for line in lines}
    count = sum(bool(re.fullmatch(r"next_memory_*\d+", name)) for name in names)
    if count > MOST_MEMORY:
        raise UserError(f"{path} has {count} values of memory, and the most is {MOST_MEMORY}")
    return count


def memory_in(path: Path) -> int:
    """Counts the values that the file's formulas remember."""
    return _memory_of(_lines(path), path)


def read_formulas(path: Path, task: TaskInfo) -> TreePolicy:
    """Parses a file into a policy. Unnamed lines take the remaining outputs, in order."""
    lines = _lines(path)
    memory = _memory_of([line for line in lines if line.name not in task.action_names], path)
    tree_names = tree_names_of(task, memory)
    named: dict[str, Tree] = {}
    unnamed: list[Tree] = []
    for line in lines:
        try:
            if line.name and line.name not in tree_names:
                raise unknown("output", line.name, tree_names_of(task, max(memory, 1)))
            if line.name in named:
                raise UserError(f"{line.name} has a formula already")
            tree = parse_tree(line.formula, variable_names_of(task, memory))
        except UserError as error:
            raise UserError(f"{path}, line {line.number}: {error}") from None
        if line.name:
            named[line.name] = tree
        else:
            unnamed.append(tree)

    if len(lines) != len(tree_names):
        raise UserError(
            f"{path} has {len(lines) - memory} formulas, "
            f"and {task.env} needs one for each of {', '.join(task.action_names)}"
        )
    return TreePolicy(task, {}, [named.get(name) or unnamed.pop(0) for name in tree_names])
