"""Formulas as LaTeX, in the shape that they have in their trees."""

import re
import unicodedata
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from neuroevo.trees.functions import BY_NAME, CONSTANT, Function
from neuroevo.trees.tree import Node, Precision, Tree, fold

LINE_LENGTH = 110  # characters of source, which is roughly what fits a column
_BREAK = "\0"  # marks where a line may break: before each term of a sum that no bracket encloses
_TEMPLATES = {
    "div": r"\frac{{{}}}{{{}}}",
    "abs": r"\left|{}\right|",
    "sqrt": r"\sqrt{{\left|{}\right|}}",
    "log": r"\log\left|{}\right|",
    "less": r"\left[{} < {}\right]",
    "greater": r"\left[{} > {}\right]",
    "less_equal": r"\left[{} \le {}\right]",
    "greater_equal": r"\left[{} \ge {}\right]",
    "inv": r"\frac{{1}}{{{}}}",
    "if": (
        r"\left\{{\begin{{array}}{{ll}} "
        r"{1} & \text{{if }} {0} > 0 \\ {2} & \text{{else}} "
        r"\end{{array}}\right."
    ),
}
_CAPITAL_GREEK = re.findall(r"\w+", "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega")
_SMALL_GREEK = [
    *map(str.lower, _CAPITAL_GREEK),
    *re.findall(r"\w+", "alpha beta epsilon zeta eta iota kappa mu nu rho tau chi"),
]


class _Precedence(IntEnum):
    """How tightly an expression binds, loosest first."""

    SUM = 0
    SIGNED = 1  # starts with a minus sign
    PRODUCT = 2
    ATOM = 3


class _Expression(NamedTuple):
    text: str  # may hold _BREAK
    precedence: _Precedence

    @property
    def unbroken(self) -> str:
        return self.text.replace(_BREAK, "")

    def as_operand(self, needed: _Precedence) -> str:
        """Returns the text, in brackets if it binds less tightly than is needed."""
        if self.precedence >= needed:
            return self.unbroken
        return rf"\left({self.unbroken}\right)"


def _character(character: str) -> str:
    """Spells a character. Scripts other than Latin and Greek stay, and need XeTeX or LuaTeX."""
    if character.isascii():
        return character if character.isalnum() else r"\_"
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if greek:
        letter = greek[2].lower().replace("lamda", "lambda")
        if greek[1] == "SMALL" and letter in _SMALL_GREEK:
            return f"\\{letter} "
        if letter.title() in _CAPITAL_GREEK:
            return f"\\{letter.title()} "
    return rf"\text{{{character}}}" if unicodedata.category(character)[0] in "LMN" else r"\_"


def latex_name(name: str) -> str:
    if re.fullmatch("[A-Za-z]", name):
        return name
    numbered = re.fullmatch(r"x([0-9]+)", name)
    if numbered:
        return f"x_{{{numbered[1]}}}"
    return r"\mathrm{" + "".join(map(_character, name)) + "}"


def latex_number(value: float, dtype: Precision = np.float32) -> str:
    digits, _, exponent = str(dtype(value)).removesuffix(".0").partition("e")
    return rf"{digits} \cdot 10^{{{int(exponent)}}}" if exponent else digits


def _leaf(node: Node, names: tuple[str, ...], dtype: Precision) -> _Expression:
    if node.kind != CONSTANT:
        return _Expression(latex_name(names[int(node.value)]), _Precedence.ATOM)
    text = latex_number(node.value, dtype)
    if text.startswith("-"):
        return _Expression(text, _Precedence.SIGNED)
    if "^" in text:  # digits times a power of ten
        return _Expression(text, _Precedence.PRODUCT)
    return _Expression(text, _Precedence.ATOM)


def _branch(function: Function, operands: list[_Expression]) -> _Expression:
    if function.name in ("add", "sub"):
        left, right = operands
        term = right.as_operand(_Precedence.PRODUCT)
        return _Expression(f"{left.text} {_BREAK}{function.symbol} {term}", _Precedence.SUM)

    if function.name == "mul":
        left, right = operands
        first_factor = left.as_operand(_Precedence.SIGNED)
        second_factor = right.as_operand(_Precedence.PRODUCT)
        precedence = _Precedence.SIGNED if first_factor.startswith("-") else _Precedence.PRODUCT
        return _Expression(rf"{first_factor} \cdot {second_factor}", precedence)

    if function.name == "neg":
        return _Expression("-" + operands[0].as_operand(_Precedence.PRODUCT), _Precedence.SIGNED)

    if function.name == "square":
        return _branch(BY_NAME["pow"], [*operands, _Expression("2", _Precedence.ATOM)])

    if function.name == "pow":
        base, exponent = operands
        text = f"{{{base.as_operand(_Precedence.ATOM)}}}^{{{exponent.unbroken}}}"
        return _Expression(text, _Precedence.PRODUCT)

    arguments = [operand.unbroken for operand in operands]
    if function.name in _TEMPLATES:
        text = _TEMPLATES[function.name].format(*arguments)
    else:
        text = rf"\operatorname{{{function.name}}}\left({', '.join(arguments)}\right)"
    return _Expression(text, _Precedence.PRODUCT)


def _expression(tree: Tree, names: tuple[str, ...], dtype: Precision) -> _Expression:
    return fold(tree, lambda node: _leaf(node, names, dtype), _branch)


def latex_of(tree: Tree, names: tuple[str, ...], dtype: Precision) -> str:
    """Formats a tree as one line of mathematics."""
    return _expression(tree, names, dtype).unbroken


def _formula(tree: Tree, names: tuple[str, ...]) -> str:
    """Formats a tree, and breaks a long sum into lines between its terms."""
    first_term, *terms = _expression(tree, names, np.float32).text.split(_BREAK)
    lines = [first_term]
    for term in terms:
        if len(lines[-1]) + len(term) > LINE_LENGTH:
            lines.append(term)
        else:
            lines[-1] += term
    return "\\\\\n  &\\quad ".join(lines)


def equation_rows(named: Iterable[tuple[str, Tree]], variables: tuple[str, ...]) -> list[str]:
    """Formats the rows of an aligned environment."""
    return [f"{latex_name(name)} &= {_formula(tree, variables)}" for name, tree in named]


def latex_lines(named: Iterable[tuple[str, Tree]], variables: tuple[str, ...]) -> str:
    """Formats displayed mathematics, as a notebook takes it."""
    body = " \\\\\n".join(equation_rows(named, variables))
    return f"$$\\begin{{aligned}}\n{body}\n\\end{{aligned}}$$"
