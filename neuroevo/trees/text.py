"""Formulas as text. Printing a tree and parsing the text gives the same tree, bit for bit."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import numpy as np

from neuroevo.errors import UserError, unknown
from neuroevo.system.console import counted
from neuroevo.trees.functions import BY_NAME, BY_SYMBOL, COMPARISONS, CONSTANT, Function
from neuroevo.trees.tree import MAX_NODES, Node, Precision, Tree, apply, constant, fold, variable

_PRECEDENCE = {
    **dict.fromkeys(COMPARISONS, 1),
    "add": 2,
    "sub": 2,
    "mul": 3,
    "div": 3,
    "neg": 4,
    "pow": 5,
}
_ATOM = 6  # the precedence of a name, a number or a call
# No observation is given one of these names. Functions after `if` are not reserved, since formulas
# saved before they were added may have observations with their names.
_RESERVED = {name for name, function in BY_NAME.items() if function.kind <= BY_NAME["if"].kind}
_MAX_INDEX = 2**24 - 1  # a variable's index is stored in a float32
_MAX_NUMBER = float(np.finfo(np.float32).max) * (1 + 2**-25)  # still rounds to a finite float32
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d](?:\w|[^\x00-\x7f\s\u2264\u2265])*)"  # \w lacks many scripts' vowel signs
    r"|(?P<mark>\*\*|[<>]=|\S)"
)
# What word processors and papers put in place of a space, a minus, a times and a division sign.
_LOOKALIKES = str.maketrans("\ufeff\u200b\u2212\u2013\u00d7\u00b7\u00f7", "  --**/")


def variable_names(names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    """Returns a distinct identifier for each input.

    That is its own name, made usable in a formula, or else x0, x1, ...
    """
    chosen: dict[str, None] = {}  # an ordered set
    for index in range(count):
        name = ""
        if names:
            name = re.sub(r"\W+", "_", names[index], flags=re.ASCII).strip("_")
        is_identifier = name != "" and not name[0].isdigit()
        is_taken = name in chosen or name.lower() in _RESERVED or re.fullmatch(r"x\d+", name)
        if is_taken or not is_identifier:
            name = f"x{index}"
        chosen[name] = None
    return tuple(chosen)


def _as_name(label: str) -> str:
    """Turns a label into a name, which is empty if the label has no letter or digit."""
    text = unicodedata.normalize("NFC", label)
    spaced = "".join(each if unicodedata.category(each)[0] in "LMN" else " " for each in text)
    name = "_".join(spaced.split())
    return name if not name or name[0].isalpha() else f"_{name}"


def chosen_variables(names: Sequence[str], chosen: Sequence[str]) -> list[int]:
    """Returns the indices of the inputs chosen by name or as x0, x1, ..., or else of all."""
    indices = {f"x{index}": index for index in range(len(names))}
    indices |= {name: index for index, name in enumerate(names)}
    for name in chosen:
        if name not in indices:
            raise unknown("input", name, names)
    return sorted({indices[name] for name in chosen or names})


def column_names(labels: Sequence[str]) -> tuple[str, ...]:
    """Names each column of a table distinctly. A label that a formula can hold is kept."""
    kept = {label for label in labels if label.isidentifier() and "\u00b7" not in label}
    chosen: dict[str, None] = {}  # an ordered set
    for index, label in enumerate(labels):
        name = label
        if label not in kept or label in chosen:
            name = _as_name(label) or f"column{index}"
            while name in kept or name in chosen:
                name += f"_{index}"
        chosen[name] = None
    return tuple(chosen)


def _groups_left(function: Function) -> bool:
    """Returns whether a chain of this operator means (a op b) op c."""
    return function.name != "pow" and function.name not in COMPARISONS


class _Printed(NamedTuple):
    """A subtree's text, and the precedence of its outermost operator."""

    text: str
    precedence: int

    def bracketed_below(self, precedence: int) -> str:
        return f"({self.text})" if self.precedence < precedence else self.text


def _print_leaf(node: Node, names: Sequence[str] | None, dtype: Precision) -> _Printed:
    if node.kind == CONSTANT:
        text = str(dtype(node.value)).removesuffix(".0")
        return _Printed(text, _PRECEDENCE["neg"] if text.startswith("-") else _ATOM)
    index = int(node.value)
    return _Printed(names[index] if names else f"x{index}", _ATOM)


def _print_function(function: Function, operands: list[_Printed]) -> _Printed:
    precedence = _PRECEDENCE.get(function.name)
    if precedence is None:
        arguments = ", ".join(operand.text for operand in operands)
        return _Printed(f"{function.name}({arguments})", _ATOM)

    if function.name == "neg":
        (operand,) = operands
        if operand.text[0].isdigit():  # -2 is a constant, so the negation of 2 is -(2)
            return _Printed(f"-({operand.text})", precedence)
        return _Printed(f"-{operand.bracketed_below(precedence + 1)}", precedence)

    left, right = operands
    left_text = left.bracketed_below(precedence if _groups_left(function) else precedence + 1)
    right_text = right.bracketed_below(precedence + 1)
    return _Printed(f"{left_text} {function.symbol} {right_text}", precedence)


def format_tree(
    tree: Tree, names: Sequence[str] | None = None, dtype: Precision = np.float32
) -> str:
    """Formats the tree as a formula over the given names, or else over x0, x1, ...

    Each constant has the fewest digits that read back as the same number in `dtype`.
    """
    return fold(tree, lambda node: _print_leaf(node, names, dtype), _print_function).text


class _Token(NamedTuple):
    kind: str  # number, name or mark
    text: str
    column: int
    following: str  # the next token's text; empty at the end


@dataclass
class _Open:
    """An operator that waits for its right operand, or a bracket that waits to be closed."""

    function: Function | None  # None for a bracket that is not a call's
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

    def tokens(self) -> Iterator[_Token]:
        matches = _TOKEN.finditer(self.text)
        match = next(matches, None)
        while match:
            next_match = next(matches, None)
            following = next_match[0] if next_match else ""
            yield _Token(match.lastgroup or "", match[0], match.start(), following)
            match = next_match

    def push(self, tree: Tree, column: int) -> None:
        self.nodes += 1
        if self.nodes > MAX_NODES:
            self.fail(f"a formula may have at most {MAX_NODES} nodes", column)
        self.operands.append(tree)

    def reduce(self, function: Function, column: int) -> None:
        """Replaces the last operands by the function applied to them."""
        operands = self.operands[-function.arity :]
        del self.operands[-function.arity :]
        self.push(apply(function.name, *operands), column)

    def close_operators(self, at_least: int) -> None:
        """Applies the innermost bracket's waiting operators of at least this precedence."""
        while self.open and not self.open[-1].bracket:
            function = self.open[-1].function
            if function is None or _PRECEDENCE[function.name] < at_least:
                return
            self.reduce(function, self.open.pop().column)

    def named_leaf(self, name: str, column: int) -> Tree:
        """Returns the variable or the constant that a name stands for."""
        if self.names and name in self.names:
            return variable(self.names.index(name))
        if re.fullmatch(r"[xX][0-9]{1,8}", name):
            count = len(self.names) if self.names else _MAX_INDEX + 1
            index = int(name[1:])
            if index >= count:
                self.fail(f"{name} does not exist; the inputs are x0 to x{count - 1}", column)
            return variable(index)
        if name.lower() in BY_NAME:
            self.fail(f"{name} is a function and needs brackets: {name}(...)", column)
        if name == "pi":
            return constant(np.pi)
        self.fail(str(unknown("variable", name, self.names or ("x0", "x1", "x2"))), column)

    def read_number(self, token: _Token, after_minus: bool) -> None:
        value = float(token.text)
        if value > _MAX_NUMBER:
            self.fail(f"{token.text[:30]} is too large for float32", token.column)
        # The minus is part of the constant, except in -2^2, which is -(2^2).
        if after_minus and token.following not in ("^", "**"):
            self.open.pop()
            value = -value
        self.push(constant(value), token.column)

    def read_operand(self, token: _Token, after_minus: bool) -> bool:
        """Takes a token where a value must start. Returns whether the value is complete."""
        if token.kind == "number":
            self.read_number(token, after_minus)
            return True
        if token.kind == "name" and token.following != "(":
            self.push(self.named_leaf(token.text, token.column), token.column)
            return True

        if token.kind == "name":
            function = BY_NAME.get(token.text.lower())
            if function is None:
                self.fail(str(unknown("function", token.text, BY_NAME)), token.column)
            self.open.append(_Open(function, token.column, bracket=True))
        elif token.text == "(":
            self.open.append(_Open(None, token.column, bracket=True))
        elif token.text == "-":
            self.open.append(_Open(BY_NAME["neg"], token.column))
        elif token.text != "+":
            self.fail(f"expected a number, a name or '(', not {token.text!r}", token.column)
        if len(self.open) > MAX_NODES:
            self.fail(f"a formula may be nested at most {MAX_NODES} deep", token.column)
        return False

    def read_infix(self, function: Function, column: int) -> None:
        precedence = _PRECEDENCE[function.name]
        self.close_operators(precedence if _groups_left(function) else precedence + 1)
        if function.name in COMPARISONS and self.open and not self.open[-1].bracket:
            self.fail("comparisons do not chain; write (a < b) * (b < c)", column)
        self.open.append(_Open(function, column))

    def read_comma(self, column: int) -> None:
        self.close_operators(0)
        if not self.open or self.open[-1].function is None:
            self.fail("',' outside a function's brackets", column)
        self.open[-1].commas += 1

    def read_closing_bracket(self, column: int) -> None:
        self.close_operators(0)
        if not self.open:
            self.fail("')' closes nothing", column)
        bracket = self.open.pop()
        function = bracket.function
        if function is None:
            return
        given = bracket.commas + 1
        if given != function.arity:
            expected = counted(function.arity, "operand")
            self.fail(f"{function.name} takes {expected}, not {given}", bracket.column)
        self.reduce(function, column)

    def read_operator(self, token: _Token) -> bool:
        """Takes a token that follows a value. Returns whether that leaves a complete value."""
        if token.text == ")":
            self.read_closing_bracket(token.column)
            return True
        if token.text == ",":
            self.read_comma(token.column)
        elif token.text in BY_SYMBOL:
            self.read_infix(BY_SYMBOL[token.text], token.column)
        else:
            self.fail(f"expected an operator, not {token.text[:30]!r}", token.column)
        return False

    def parse(self) -> Tree:
        complete = False  # whether the last token ended a value
        after_minus = False  # whether it was a unary minus
        tokens = self.tokens()
        for token in tokens:
            if complete:
                complete = self.read_operator(token)
                after_minus = False
            else:
                complete = self.read_operand(token, after_minus)
                after_minus = token.text == "-"
                if token.kind == "name" and not complete:
                    next(tokens)  # the call's bracket, which is already open

        if not complete:
            self.fail("the formula ends where a value should be", len(self.text.rstrip()))
        self.close_operators(0)
        if self.open:
            self.fail("this bracket is never closed", self.open[-1].column)
        return self.operands[0]


def parse_tree(text: str, names: Sequence[str] | None = None) -> Tree:
    """Reads a formula over x0, x1, ... and the given names."""
    return _Parser(text, names).parse()
