"""Formulas as text. Printing a tree and parsing the text gives the same tree, bit for bit."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from neuroevo.errors import UserError, unknown
from neuroevo.system.console import counted
from neuroevo.trees.functions import BY_NAME, BY_SYMBOL, CONSTANT, Function
from neuroevo.trees.tree import MAX_NODES, Node, Tree, apply, constant, fold, variable

_PRECEDENCE = {"less": 1, "greater": 1, "add": 2, "sub": 2, "mul": 3, "div": 3, "neg": 4, "pow": 5}
_ATOM = 6
_MAX_INDEX = 2**24 - 1  # a variable's index is stored in a float32
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>[^\W\d]\w*)|(?P<mark>\*\*|\S)"
)
# What word processors and papers put in place of a space, a minus, a times and a division sign.
_LOOKALIKES = str.maketrans("\ufeff\u200b\u2212\u2013\u00d7\u00b7\u00f7", "  --**/")


def variable_names(names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    """A distinct identifier for each input: its own name, made usable in a formula, or else x0, x1, ..."""
    result: dict[str, None] = {}
    for index in range(count):
        name = re.sub(r"\W+", "_", names[index], flags=re.ASCII).strip("_") if names else ""
        reserved = name.lower() in BY_NAME or name in result or re.fullmatch(r"x\d+|\d.*|", name)
        result[f"x{index}" if reserved else name] = None
    return tuple(result)


def format_tree(tree: Tree, names: Sequence[str] | None = None) -> str:
    def leaf(node: Node) -> tuple[str, int]:
        if node.kind != CONSTANT:
            return (names[int(node.value)] if names else f"x{int(node.value)}"), _ATOM
        text = str(np.float32(node.value)).removesuffix(".0")
        return text, _PRECEDENCE["neg"] if text.startswith("-") else _ATOM

    def branch(function: Function, operands: list[tuple[str, int]]) -> tuple[str, int]:
        def operand(index: int, at_least: int) -> str:
            text, level = operands[index]
            return text if level >= at_least else f"({text})"

        level = _PRECEDENCE.get(function.name)
        if level is None:
            return f"{function.name}({', '.join(text for text, _ in operands)})", _ATOM
        if function.name == "neg":  # -2 is a constant, so the negation of 2 is -(2)
            return "-" + operand(0, _ATOM + 1 if operands[0][0][0].isdigit() else level + 1), level
        groups_left = function.name not in ("pow", "less", "greater")
        return (
            f"{operand(0, level + (not groups_left))} {function.symbol} {operand(1, level + 1)}",
            level,
        )

    return fold(tree, leaf, branch)[0]


@dataclass
class _Open:
    """An operator that waits for its right operand, or a bracket (of a call, if it has a function)."""

    function: Function | None
    column: int
    bracket: bool = False
    commas: int = 0


class _Parser:
    """Dijkstra's shunting yard, which needs no recursion."""

    def __init__(self, text: str, names: Sequence[str] | None) -> None:
        self.text = text.translate(_LOOKALIKES)
        self.names = names
        self.operands: list[Tree] = []
        self.open: list[_Open] = []
        self.nodes = 0

    def fail(self, problem: str, column: int) -> NoReturn:
        start = max(0, column - 40)
        excerpt = re.sub(r"\s", " ", self.text[start : column + 40])
        raise UserError(f"column {column + 1}: {problem}\n  {excerpt}\n  {' ' * (column - start)}^")

    def tokens(self) -> Iterator[tuple[str, str, int, str]]:
        """Each token's type, text and column, and the text of the one after it."""
        matches = _TOKEN.finditer(self.text)
        match = next(matches, None)
        while match:
            following = next(matches, None)
            yield match.lastgroup or "", match[0], match.start(), following[0] if following else ""
            match = following

    def push(self, tree: Tree, column: int) -> None:
        self.nodes += 1
        if self.nodes > MAX_NODES:
            self.fail(f"a formula may have at most {MAX_NODES} nodes", column)
        self.operands.append(tree)

    def reduce(self, function: Function, column: int) -> None:
        operands = self.operands[-function.arity :]
        del self.operands[-function.arity :]
        self.push(apply(function.name, *operands), column)

    def close_operators(self, at_least: int) -> None:
        while self.open and not self.open[-1].bracket:
            function = self.open[-1].function
            if function is None or _PRECEDENCE[function.name] < at_least:
                return
            self.reduce(function, self.open.pop().column)

    def variable(self, name: str, column: int) -> Tree:
        if self.names and name in self.names:
            return variable(self.names.index(name))
        if re.fullmatch(r"[xX][0-9]{1,8}", name):
            count = len(self.names) if self.names else _MAX_INDEX + 1
            if int(name[1:]) >= count:
                self.fail(f"{name} does not exist; the inputs are x0 to x{count - 1}", column)
            return variable(int(name[1:]))
        if name.lower() in BY_NAME:
            self.fail(f"{name} is a function and needs brackets: {name}(...)", column)
        if name == "pi":
            return constant(np.pi)
        self.fail(str(unknown("variable", name, self.names or ("x0", "x1", "x2"))), column)

    def read_operand(
        self, kind: str, token: str, column: int, following: str, negated: bool
    ) -> bool:
        """Takes a token where a value must start. Returns whether the value is complete."""
        if kind == "number":
            value = float(token)
            if value > float(np.finfo(np.float32).max) * (1 + 2**-25):
                self.fail(f"{token[:30]} is too large for float32", column)
            if negated and following not in ("^", "**"):
                self.open.pop()
                value = -value
            self.push(constant(value), column)
            return True
        if kind == "name" and following != "(":
            self.push(self.variable(token, column), column)
            return True
        if kind == "name":
            if token.lower() not in BY_NAME:
                self.fail(str(unknown("function", token, BY_NAME)), column)
            self.open.append(_Open(BY_NAME[token.lower()], column, bracket=True))
        elif token in ("(", "-"):
            self.open.append(
                _Open(BY_NAME["neg"] if token == "-" else None, column, bracket=token == "(")
            )
        elif token != "+":
            self.fail(f"expected a number, a name or '(', not {token!r}", column)
        if len(self.open) > MAX_NODES:
            self.fail(f"a formula may be nested at most {MAX_NODES} deep", column)
        return False

    def read_operator(self, token: str, column: int) -> bool:
        """Takes a token that follows a value. Returns whether that leaves a complete value."""
        if function := BY_SYMBOL.get(token):
            level, comparison = _PRECEDENCE[function.name], _PRECEDENCE["less"]
            self.close_operators(level + (function.name == "pow" or level == comparison))
            if level == comparison and self.open and not self.open[-1].bracket:
                self.fail("comparisons do not chain; write (a < b) * (b < c)", column)
            self.open.append(_Open(function, column))
            return False
        if token not in (")", ","):
            self.fail(f"expected an operator, not {token[:30]!r}", column)
        self.close_operators(0)
        if not self.open or (token == "," and self.open[-1].function is None):
            self.fail(
                "')' closes nothing" if token == ")" else "',' outside a function's brackets",
                column,
            )
        bracket = self.open[-1]
        if token == ",":
            bracket.commas += 1
            return False
        self.open.pop()
        if bracket.function:
            name, arity = bracket.function.name, bracket.function.arity
            if bracket.commas + 1 != arity:
                self.fail(
                    f"{name} takes {counted(arity, 'operand')}, not {bracket.commas + 1}",
                    bracket.column,
                )
            self.reduce(bracket.function, column)
        return True

    def parse(self) -> Tree:
        complete = negated = after_function = False
        for kind, token, column, following in self.tokens():
            if after_function:  # its bracket is already open
                after_function = False
            elif complete:
                complete, negated = self.read_operator(token, column), False
            else:
                complete = self.read_operand(kind, token, column, following, negated)
                negated, after_function = token == "-", kind == "name" and not complete
        if not complete:
            self.fail("the formula ends where a value should be", len(self.text.rstrip()))
        self.close_operators(0)
        if self.open:
            self.fail("this bracket is never closed", self.open[-1].column)
        return self.operands[0]


def parse_tree(text: str, names: Sequence[str] | None = None) -> Tree:
    """Reads a formula over x0, x1, ... and the given names."""
    return _Parser(text, names).parse()
