"""A policy's formulas as LaTeX, in the shape that they have in its trees."""

import re

from neuroevo.controllers.policy import TreePolicy
from neuroevo.exporters.actions import limits, parts_of
from neuroevo.exporters.source import number, title
from neuroevo.trees.functions import CONSTANT, Function
from neuroevo.trees.tree import Node, Tree, fold

_SUM, _SIGNED, _PRODUCT, _ATOM = range(4)
_FORMS = {
    "div": r"\frac{{{}}}{{{}}}",
    "abs": r"\left|{}\right|",
    "sqrt": r"\sqrt{{\left|{}\right|}}",
    "log": r"\log\left|{}\right|",
    "less": r"\left[{} < {}\right]",
    "greater": r"\left[{} > {}\right]",
    "if": r"\left\{{\begin{{array}}{{ll}} {1} & \text{{if }} {0} > 0 \\ {2} & \text{{else}} \end{{array}}\right.",
}
_BREAK = "\0"  # before each term of a sum that no bracket encloses
LINE_LENGTH = 110  # characters of source, which is roughly what fits a column


def _name(name: str) -> str:
    if index := re.fullmatch(r"x([0-9]+)", name):
        return f"x_{{{index[1]}}}"
    return r"\mathrm{" + re.sub(r"[^A-Za-z0-9]", r"\\_", name) + "}"


def _number(value: float) -> str:
    digits, _, exponent = number(value).removesuffix(".0").partition("e")
    return rf"{digits} \cdot 10^{{{int(exponent)}}}" if exponent else digits


def _formula(tree: Tree, names: tuple[str, ...]) -> str:
    def leaf(node: Node) -> tuple[str, int]:
        text = _number(node.value) if node.kind == CONSTANT else _name(names[int(node.value)])
        return text, _SIGNED if text[0] == "-" else _PRODUCT if "^" in text else _ATOM

    def branch(function: Function, operands: list[tuple[str, int]]) -> tuple[str, int]:
        texts = [text.replace(_BREAK, "") for text, _ in operands]

        def operand(index: int, at_least: int) -> str:
            return (
                texts[index] if operands[index][1] >= at_least else rf"\left({texts[index]}\right)"
            )

        if function.name in ("add", "sub"):
            return f"{operands[0][0]} {_BREAK}{function.symbol} {operand(1, _PRODUCT)}", _SUM
        if function.name == "mul":
            left = operand(0, _SIGNED)
            return rf"{left} \cdot {operand(1, _PRODUCT)}", _SIGNED if left[0] == "-" else _PRODUCT
        if function.name == "neg":
            return "-" + operand(0, _PRODUCT), _SIGNED
        if function.name == "pow":
            return f"{{{operand(0, _ATOM)}}}^{{{texts[1]}}}", _PRODUCT
        if function.name in _FORMS:
            return _FORMS[function.name].format(*texts), _PRODUCT
        return rf"\operatorname{{{function.name}}}\left({', '.join(texts)}\right)", _PRODUCT

    lines = [""]
    for term in fold(tree, leaf, branch)[0].split(_BREAK):
        lines += [""] * (len(lines[-1]) + len(term) > LINE_LENGTH and bool(lines[-1]))
        lines[-1] += term
    return "\\\\\n  &\\quad ".join(lines)


def _mapping(policy: TreePolicy) -> list[str]:
    names, (low, high), rows = (
        list(map(_name, policy.task.action_names)),
        limits(policy.task.actions),
        [],
    )
    for part in parts_of(policy.task.actions):
        places = range(part.first, part.end)
        if part.kind == "choice":
            rows.append(
                f"{part.start} + " * bool(part.start)
                + rf"\arg\max({', '.join(names[i] for i in places)})"
            )
        elif part.kind == "sign":
            rows += [f"[{names[i]} > 0]" for i in places]
        else:
            form = r"\operatorname{{round}}({})" if part.kind == "round" else "{}"
            rows += [
                rf"\operatorname{{clip}}({form.format(names[i])}, {_number(low[i])}, {_number(high[i])})"
                for i in places
            ]
    return [f"a_{{{index}}} &= {row}" for index, row in enumerate(rows)]


def latex_source(policy: TreePolicy) -> str:
    rows = [
        f"{_name(name)} &= {_formula(tree, policy.task.observation_names)}"
        for name, tree in zip(policy.task.action_names, policy.trees, strict=True)
    ]
    body = " \\\\\n".join(rows + _mapping(policy))
    note = "It needs amsmath. a is the action. The functions are protected: x / 0 is 1, and log 0 is 0."
    return f"% {title(policy)}\n% {note}\n\\begin{{align*}}\n{body}\n\\end{{align*}}\n"
