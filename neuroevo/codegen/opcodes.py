"""The operations that a graph can hold, and the nodes that hold them.

An elementwise function is one member of `Op`. `xp` offers it under that name in lower case, which
must be NumPy's, and each language calls a function of that name unless its table says otherwise.
"""

# OpInfos compare by identity, so Enum does not merge those that look alike.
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
class OpInfo:
    """What is known of an opcode in every language.

    `evaluate` gives the result for Python numbers. A folding graph refuses a function without it.
    """

    role: Role
    evaluate: Callable[..., Any] | None = None
    arity: int = 0  # of an elementwise function
    mask_operands: int = 0  # how many of the leading operands are masks
    gives_mask: bool = False


def _number(arity: int, evaluate: Callable[..., Any] | None = None) -> OpInfo:
    return OpInfo(Role.ELEMENTWISE, evaluate, arity)


def _test(arity: int, evaluate: Callable[..., Any] | None = None) -> OpInfo:
    return OpInfo(Role.ELEMENTWISE, evaluate, arity, gives_mask=True)


def _logic(arity: int, evaluate: Callable[..., Any]) -> OpInfo:
    return OpInfo(Role.ELEMENTWISE, evaluate, arity, mask_operands=arity, gives_mask=True)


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
    WHERE = OpInfo(Role.ELEMENTWISE, lambda mask, a, b: a if mask else b, arity=3, mask_operands=1)

    # On lanes these four hold only within the ranges to which the tree functions limit their
    # operands. A folding graph extends the first three, and refuses the last.
    EXP = _number(1, np.exp)
    LOG = _number(1, np.log)
    RINT = _number(1, np.rint)
    TAN = _number(1)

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

    CONSTANT = OpInfo(Role.BATCH)  # (table)
    FULL_LIKE = OpInfo(Role.BATCH)  # (x, number)
    COLUMNS = OpInfo(Role.BATCH)  # (x, first, end)
    JOIN = OpInfo(Role.BATCH)  # (*parts), side by side
    LARGEST = OpInfo(Role.BATCH)  # (x): the column of each row's maximum
    MATMUL = OpInfo(Role.BATCH)

    READ = OpInfo(Role.INTERNAL)  # (slot)
    LOAD = OpInfo(Role.INTERNAL)  # (array, index)
    GATHER = OpInfo(Role.INTERNAL)  # (array of the bits of numbers, each lane's own index)
    AS_NUMBER = OpInfo(Role.INTERNAL)  # (index)
    KEYED_UNIFORM = OpInfo(Role.INTERNAL)  # (key, step, known index); see cuda/rollout/task.h
    RECIPROCAL = OpInfo(Role.INTERNAL)
    MULTIPLY_ADD = OpInfo(Role.INTERNAL)  # a b + c, rounded once
    MULTIPLY_SUBTRACT = OpInfo(Role.INTERNAL)  # a b - c
    SUBTRACT_PRODUCT = OpInfo(Role.INTERNAL)  # c - a b

    ITERATION = OpInfo(Role.INDEX)  # (a loop's counter)
    LOAD_INDEX = OpInfo(Role.INDEX)  # (array, index)
    ADD_INDICES = OpInfo(Role.INDEX)

    NUMBERS = OpInfo(Role.DECLARATION)  # (length)
    INDICES = OpInfo(Role.DECLARATION)  # (length)
    KNOWN_NUMBERS = OpInfo(Role.DECLARATION)  # (*values)
    KNOWN_INDICES = OpInfo(Role.DECLARATION)  # (*values)

    STORE = OpInfo(Role.STATEMENT)  # (array, index, number)
    STORE_INDEX = OpInfo(Role.STATEMENT)  # (array, index, index)
    CALL = OpInfo(Role.STATEMENT)  # (array of results, array of inputs, function, rows)
    ASSIGN = OpInfo(Role.STATEMENT)  # (slot, value)
    FILL = OpInfo(Role.STATEMENT)  # (slot, known number)
    IF_ANY = OpInfo(Role.STATEMENT)  # (mask); opens a block
    LOOP = OpInfo(Role.STATEMENT)  # (counter, count); opens a block
    BREAK_UNLESS_ANY = OpInfo(Role.STATEMENT)  # (mask)
    BARRIER = OpInfo(Role.STATEMENT)  # (mask)
    END = OpInfo(Role.STATEMENT)  # closes a block

    # Tracing hashes an opcode and reads its info for every operation, and Enum's own ways are slow.
    __hash__ = object.__hash__

    def __init__(self, info: OpInfo) -> None:
        self.info = info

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
