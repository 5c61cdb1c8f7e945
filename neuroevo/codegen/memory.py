"""Arrays and tables that are indexed at run time, so that one copy of some code serves many items.

An index is the same in every lane. What is the same for every item stays a known value, and so
still folds. What nothing reads takes no memory.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import each
from neuroevo.codegen.graph import current_graph
from neuroevo.codegen.opcodes import Node, Op, Slot
from neuroevo.codegen.symbols import (
    Index,
    Position,
    Symbol,
    Value,
    index_operand,
    is_same,
    is_zero,
    operand,
)

Row = TypeVar("Row")
Length = int | Slot  # a slot stands for a constant expression of C++


def for_each_lane(count: int, most: int) -> Length:
    """Returns a length with room for `count` items of each lane, but for at most `most` in all."""
    # Arrays whose lengths are a power of two would compete for the same lines of a CPU's cache.
    return Slot(f"({count} * LANES < {most} ? {count} * LANES : {most}) | 1")


def _declare(op: Op, length: Length) -> Node:
    return current_graph().append(op, length if isinstance(length, Slot) else int(length))


class _Column:
    """One number for each item."""

    def __init__(self, length: Length) -> None:
        self.node = _declare(Op.NUMBERS, length)
        self.known: set[float] = set()  # the known numbers that were written
        self.varies = False
        self.was_folded = False

    def load(self, index: Position) -> Symbol:
        return Symbol(current_graph().append(Op.LOAD, self.node, index_operand(index)))

    def read(self, index: Position) -> Value:
        if self.varies:
            return self.load(index)
        self.was_folded = True
        (value,) = self.known
        return value

    def write(self, index: Position, value: Value, where: Value = True) -> None:
        if not isinstance(value, Symbol):
            self.known.add(float(value))
        self.varies = self.varies or isinstance(value, Symbol) or len(self.known) > 1
        assert not (self.varies and self.was_folded), "a read has taken this for a constant"
        if isinstance(where, Symbol):
            value = xp.where(where, value, self.load(index))
        current_graph().append(Op.STORE, self.node, index_operand(index), operand(value))


class Array:
    """`length` items of one shape, until the end of the current block. They start undefined."""

    def __init__(self, length: Length, *shape: int) -> None:
        self.shape = shape
        self.columns = [_Column(length) for _ in np.ndindex(shape)]

    def _shaped(self, values: list[Value]) -> Value:
        return np.array(values, object).reshape(self.shape)[()]

    def write(self, index: Position, item: Value, where: Value = True) -> None:
        """Stores an item, in the lanes in which `where` holds."""
        for column, value in zip(self.columns, np.ravel(item), strict=True):
            column.write(index, value, where)

    def add(self, index: Position, item: Value) -> None:
        for column, value in zip(self.columns, np.ravel(item), strict=True):
            if not is_zero(value):
                column.write(index, column.load(index) + value)

    def load(self, index: Position) -> Value:
        """Loads an item, which a write that is traced later may have left in an earlier pass."""
        return self._shaped([column.load(index) for column in self.columns])

    def read(self, index: Position) -> Value:
        """Loads an item, but gives a known number where every write has been that number."""
        return self._shaped([column.read(index) for column in self.columns])


def call(
    function: str, inputs: Sequence[Value], rows: int, width: int
) -> Callable[[Position], np.ndarray]:
    """Calls a C++ function that fills a [width, rows] array, and returns a reader of its rows."""
    given = _Column(len(inputs))
    for position, value in enumerate(inputs):
        given.write(position, value)
    results = _Column(rows * width)
    current_graph().append(Op.CALL, results.node, given.node, Slot(function), int(rows))
    return lambda row: np.array([results.load(row + rows * part) for part in range(width)], object)


def _column_reader(values: Sequence[Any]) -> Callable[[Index], Any]:
    """Returns a function from an index to the value there."""
    first = values[0]
    if isinstance(first, tuple):
        fields = [_column_reader(column) for column in zip(*values, strict=True)]
        return lambda index: type(first)(*(field(index) for field in fields))
    if isinstance(first, np.ndarray):
        elements = [_column_reader(column) for column in np.reshape(values, (len(values), -1)).T]
        return lambda index: np.array([at(index) for at in elements], object).reshape(first.shape)
    if all(is_same(first, value) for value in values):
        return lambda index: first
    if any(isinstance(value, Symbol) for value in values):
        column = _Column(len(values))
        for position, value in enumerate(values):
            column.write(position, value)
        return column.load

    def look_up(index: Index) -> Symbol | Index:
        graph = current_graph()
        if isinstance(first, int):
            indices = graph.compute(Op.KNOWN_INDICES, *values)
            return Index(graph.compute(Op.LOAD_INDEX, indices, index.node))
        numbers = graph.compute(Op.KNOWN_NUMBERS, *map(float, values))
        return Symbol(graph.compute(Op.LOAD, numbers, index.node))

    return look_up


class Table(Generic[Row]):
    """Rows that do not change, until the end of the current block.

    A row is a number, an array or a NamedTuple of such. An `int` in it is an index. Anything else
    must be the same in every row.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self._reader = _column_reader(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Position) -> Row:
        return self._reader(index) if isinstance(index, Index) else self.rows[index]

    def __iter__(self) -> Iterator[Row]:
        """Loops over the rows at run time."""
        for index in each(len(self)):
            yield self[index]


class Indices:
    """An array of indices, which start undefined."""

    def __init__(self, length: Length) -> None:
        self.node = _declare(Op.INDICES, length)

    def __getitem__(self, position: Position) -> Index:
        return Index(current_graph().append(Op.LOAD_INDEX, self.node, index_operand(position)))

    def __setitem__(self, position: Position, index: Position) -> None:
        current_graph().append(Op.STORE_INDEX, self.node, *map(index_operand, (position, index)))


class Counter:
    """An index that counts up."""

    def __init__(self, start: int = 0) -> None:
        self.count = Indices(1)
        self.set(start)

    def set(self, count: Position) -> None:
        self.count[0] = count

    def get(self) -> Index:
        return self.count[0]

    def take(self) -> Index:
        """Returns the count, and adds one to it."""
        count = self.get()
        self.count[0] = count + 1
        return count


class IndexList:
    """A list of up to `capacity` indices, which starts empty."""

    def __init__(self, capacity: int) -> None:
        self.indices = Indices(capacity)
        self.count = Counter()

    def append(self, index: Position) -> None:
        self.indices[self.count.take()] = index

    def __iter__(self) -> Iterator[Index]:
        """Loops over the indices at run time."""
        for position in each(self.count.get()):
            yield self.indices[position]


class KnownTable:
    """Known numbers in memory, of which each lane may read another."""

    def __init__(self, values: np.ndarray) -> None:
        words = np.append(values, np.nan).astype(np.float32).view(np.int32)
        self._length = len(values)
        self._words = current_graph().compute(Op.KNOWN_INDICES, *words.tolist())

    def look_up(self, index: Value) -> Value:
        """Returns NaN for an index that is out of range."""
        is_inside = xp.logical_and(index >= 0, index < self._length)
        place = operand(xp.where(is_inside, index, self._length))
        return Symbol(current_graph().compute(Op.GATHER, self._words, place))
