"""What the Python and C exports share."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from neuroevo.codegen.languages import Language
from neuroevo.controllers.controller import Policy
from neuroevo.controllers.formulas import TreePolicy
from neuroevo.trees.functions import BY_KIND, CONSTANT, Function
from neuroevo.trees.tree import Node, Tree, fold

INFIX = ("add", "sub", "mul")  # they need no protection
MAX_NESTING = 30  # C promises 63 levels of brackets, and Python 200


class Assignment(NamedTuple):
    """A statement that sets an output, with its formula as the remark, or a temporary."""

    target: str
    value: str
    remark: str = ""


class _Expression(NamedTuple):
    text: str
    nesting: int = 0


def comment(text: str) -> str:
    """Escapes text so that it cannot end or continue a comment, in Python, C or TeX."""
    unsafe = r"[^ -~]|\\|(?<=\*)/|(?<=/)\*|(?<=\?)\?|(?<=\^)\^|(?<=coding)[:=]"
    return re.sub(unsafe, lambda match: f"<U+{ord(match[0]):04X}>", text)


def title(policy: Policy) -> str:
    env = policy.task.env.rpartition(":")[2]
    return comment(f"A {policy.kind} policy for {env}, exported by neuroevo.")


def numbered(array: str, names: Iterable[str]) -> list[str]:
    return [f"  {array}[{index}]  {comment(name)}" for index, name in enumerate(names)]


def number(value: float) -> str:
    """Returns the shortest text that reads back as this float32."""
    return str(np.float32(value))


def wrapped(items: Iterable[str], indent: str) -> str:
    return textwrap.fill(", ".join(items), 116, initial_indent=indent, subsequent_indent=indent)


def used_functions(trees: Sequence[Tree]) -> list[Function]:
    """Lists the functions in the trees that are written as calls."""
    kinds = sorted({node.kind for tree in trees for node in tree} & BY_KIND.keys())
    return [BY_KIND[kind] for kind in kinds if BY_KIND[kind].name not in INFIX]


def assignments(policy: TreePolicy, language: Language, prefix: str) -> list[Assignment]:
    """Lists the statements that fill y (outputs, then next memory) from x and `memory`.

    `prefix` starts the name of each function that is called.
    """
    inputs = policy.controller.inputs
    lines: list[Assignment] = []

    def leaf(node: Node) -> _Expression:
        if node.kind == CONSTANT:
            return _Expression(language.literal(node.value))
        index = int(node.value)
        return _Expression(f"x[{index}]" if index < inputs else f"memory[{index - inputs}]")

    def branch(function: Function, operands: list[_Expression]) -> _Expression:
        texts = [operand.text for operand in operands]
        if function.name in INFIX:
            text = f"({texts[0]} {function.symbol} {texts[1]})"
        else:
            text = f"{prefix}{function.name}({', '.join(texts)})"

        nesting = 1 + max(operand.nesting for operand in operands)
        if nesting < MAX_NESTING:
            return _Expression(text, nesting)
        temporary = f"t{len(lines)}"
        lines.append(Assignment(temporary, text))
        return _Expression(temporary)

    equations = policy.equations
    for index, tree in enumerate(policy.trees):
        value = fold(tree, leaf, branch).text
        lines.append(Assignment(f"y[{index}]", value, comment(equations[index])))
    return lines


def c_array(name: str, values: np.ndarray) -> str:
    items = wrapped((f"{number(value)}f" for value in values.flat), "    ")
    return f"const float {name}[{values.size}] = {{\n{items}\n}};\n"
