"""What the Python and C exports share."""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from neuroevo.controllers.policy import Policy, TreePolicy
from neuroevo.trees.functions import BY_KIND, CONSTANT, Function
from neuroevo.trees.tree import Node, Tree, fold

INFIX = ("add", "sub", "mul")  # they need no protection
MAX_NESTING = 30  # C promises 63 levels of brackets, and Python 200


def comment(text: str) -> str:
    """Text that cannot end or continue a comment, in Python, C or TeX."""
    unsafe = r"[^ -~]|\\|(?<=\*)/|(?<=/)\*|(?<=\?)\?|(?<=\^)\^|(?<=coding)[:=]"
    return re.sub(unsafe, lambda match: f"<U+{ord(match[0]):04X}>", text)


def title(policy: Policy) -> str:
    return comment(
        f"A {policy.kind} policy for {policy.task.env.rpartition(':')[2]}, exported by neuroevo."
    )


def numbered(array: str, names: Iterable[str]) -> list[str]:
    return [f"  {array}[{index}]  {comment(name)}" for index, name in enumerate(names)]


def number(value: float) -> str:
    """The shortest text that reads back as this float32."""
    return str(np.float32(value))


def wrapped(items: Iterable[str], indent: str) -> str:
    return textwrap.fill(", ".join(items), 116, initial_indent=indent, subsequent_indent=indent)


def used_functions(trees: Sequence[Tree]) -> list[Function]:
    """Those that are written as calls."""
    kinds = sorted({node.kind for tree in trees for node in tree} & BY_KIND.keys())
    return [BY_KIND[kind] for kind in kinds if BY_KIND[kind].name not in INFIX]


def statements(
    policy: TreePolicy, literal: Callable[[float], str], prefix: str
) -> list[tuple[str, str, str]]:
    """Assignments that fill y from x, each as its target, its value and a remark."""
    lines: list[tuple[str, str, str]] = []

    def leaf(node: Node) -> tuple[str, int]:
        return literal(node.value) if node.kind == CONSTANT else f"x[{int(node.value)}]", 0

    def branch(function: Function, operands: list[tuple[str, int]]) -> tuple[str, int]:
        texts, depth = [text for text, _ in operands], 1 + max(depth for _, depth in operands)
        call = f"{prefix}{function.name}({', '.join(texts)})"
        text = f"({f' {function.symbol} '.join(texts)})" if function.name in INFIX else call
        if depth < MAX_NESTING:
            return text, depth
        lines.append((f"t{len(lines)}", text, ""))
        return lines[-1][0], 0

    for index, (name, tree) in enumerate(zip(policy.task.action_names, policy.trees, strict=True)):
        value = fold(tree, leaf, branch)[0]
        lines.append((f"y[{index}]", value, comment(f"{name} = {policy.formulas[index]}")))
    return lines
