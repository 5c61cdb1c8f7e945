"""The operations that a graph can hold, and the nodes that hold them.

An elementwise function is one row of `Op`. `xp` offers it under the row's name in lower case, which
must be NumPy's, and each language calls a function of that name unless its table says otherwise.
"""

# Rows compare by identity, so Enum does not merge those that look alike.
# ruff: noqa: PIE796

import enum
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np


class Role(enum.Enum):
    ELEMENTWISE = enum.auto()  # a function of NumPy's
    BATCH = enum.auto()  # on whole [batch, n] tensors, which only ONNX has
    INTERNAL = enum.auto()  # a value that the tracer or a pass makes
    INDEX = enum.auto()  # a whole number that is the same in every lane
    DECLARATION = enum.auto()  # names an array
    STATEMENT = enum.auto()  # has an effect, and no value


@dataclass(frozen=True, eq=False)
class Row:
    """What is known of an opcode in every language.

    `evaluate` gives the result for Python numbers. A folding graph refuses a function without it.
    """

    role: Role
    evaluate: Callable[..., Any] | None = None
    arity: int = 0  # of an elementwise function
    mask_operands: int = 0  # how many of the leading operands are masks
    gives_mask: bool = False


def _number(arity: int, evaluate: Callable[..., Any] | None = None) -> Row:
    return Row(Role.ELEMENTWISE, evaluate, arity)


def _test(arity: int, evaluate: Callable[..., Any] | None = None) -> Row:
    return Row(Role.ELEMENTWISE, evaluate, arity, gives_mask=True)


def _logic(arity: int, evaluate: Callable[..., Any]) -> Row:
    return Row(Role.ELEMENTWISE, evaluate, arity, mask_operands=arity, gives_mask=True)


class Op(enum.Enum):
    ADD = _number(2, operator.add)
    SUBTRACT = _number(2, operator.sub)
    MULTIPLY = _number(2, operator.mul)
    DIVIDE = _number(2, operator.truediv)
    NEGATIVE = _number(1, operator.neg)
    ABS = _number(1, abs)
    MINIMUM = _number(2, min)
    MAXIMUM = _number(2, max)
    SQRT = _number(1, math.sqrt)
    SIN = _number(1, math.sin)
    COS = _number(1, math.cos)
    TANH = _number(1, math.tanh)
    ARCTAN2 = _number(2, math.atan2)
    WHERE = Row(Role.ELEMENTWISE, lambda mask, a, b: a if mask else b, arity=3, mask_operands=1)

    # On lanes these four hold only within the ranges to which the tree functions limit their
    # operands. A folding graph extends the first two. The others have no `evaluate`, which keeps
    # them out of a task's functions.
    EXP = _number(1, np.exp)
    LOG = _number(1, np.log)
    TAN = _number(1)
    RINT = _number(1)

    LESS = _test(2, operator.lt)
    GREATER = _test(2, operator.gt)
    LESS_EQUAL = _test(2, operator.le)
    GREATER_EQUAL = _test(2, operator.ge)
    EQUAL = _test(2, operator.eq)
    NOT_EQUAL = _test(2, operator.ne)
    ISNAN = _test(1)  # folding drops NaNs, so a folding graph could not answer

    LOGICAL_NOT = _logic(1, operator.not_)
    LOGICAL_AND = _logic(2, operator.and_)
    LOGICAL_OR = _logic(2, operator.or_)
    LOGICAL_XOR = _logic(2, operator.xor)

    CONSTANT = Row(Role.BATCH)  # (table)
    FULL_LIKE = Row(Role.BATCH)  # (x, number)
    COLUMNS = Row(Role.BATCH)  # (x, first, end)
    JOIN = Row(Role.BATCH)  # (*parts), side by side
    LARGEST = Row(Role.BATCH)  # (x): the column of each row's maximum
    MATMUL = Row(Role.BATCH)

    READ = Row(Role.INTERNAL)  # (slot)
    LOAD = Row(Role.INTERNAL)  # (array, index)
    AS_NUMBER = Row(Role.INTERNAL)  # (index)
    KEYED_UNIFORM = Row(Role.INTERNAL)  # (key, step, known index); see cuda/rollout/task.h
    RECIPROCAL = Row(Role.INTERNAL)
    MULTIPLY_ADD = Row(Role.INTERNAL)  # a b + c, rounded once
    MULTIPLY_SUBTRACT = Row(Role.INTERNAL)  # a b - c
    SUBTRACT_PRODUCT = Row(Role.INTERNAL)  # c - a b

    ITERATION = Row(Role.INDEX)  # (a loop's counter)
    LOAD_INDEX = Row(Role.INDEX)  # (array, index)
    ADD_INDICES = Row(Role.INDEX)

    NUMBERS = Row(Role.DECLARATION)  # (length)
    INDICES = Row(Role.DECLARATION)  # (length)
    KNOWN_NUMBERS = Row(Role.DECLARATION)  # (*values)
    KNOWN_INDICES = Row(Role.DECLARATION)  # (*values)

    STORE = Row(Role.STATEMENT)  # (array, index, number)
    STORE_INDEX = Row(Role.STATEMENT)  # (array, index, index)
    ASSIGN = Row(Role.STATEMENT)  # (slot, value)
    FILL = Row(Role.STATEMENT)  # (slot, known number)
    IF_ANY = Row(Role.STATEMENT)  # (mask); opens a block
    LOOP = Row(Role.STATEMENT)  # (counter, turns); opens a block
    BREAK_UNLESS_ANY = Row(Role.STATEMENT)  # (mask)
    BARRIER = Row(Role.STATEMENT)  # (mask)
    END = Row(Role.STATEMENT)  # closes a block

    # Tracing hashes an opcode and reads its row for every operation, and Enum's own ways are slow.
    __hash__ = object.__hash__

    def __init__(self, row: Row) -> None:
        self.row = row

    @property
    def function_name(self) -> str:
        return self.name.lower()


NUMBER_VARIABLES = "cells"
MASK_VARIABLES = "masks"


class Slot(NamedTuple):
    """A variable, an input or an output; or one element of an array of them."""

    name: str
    element: int | None = None
    mask: bool = False


class Table(NamedTuple):
    """A named array of known numbers."""

    name: str
    values: np.ndarray


# A float is a known number and a bool a known mask. An int is a count or a position.
Operand: TypeAlias = "Node | Slot | Table | float | bool | int"


@dataclass(eq=False, slots=True)
class Node:
    """A value or a statement."""

    op: Op
    operands: tuple[Operand, ...]
    index: int  # in the order of recording
    block: int  # the innermost one around it
    mask: bool  # whether the value is a truth value
