"""Inputs, outputs, variables, branches and loops in the current graph."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np

from neuroevo.codegen.graph import current_graph
from neuroevo.codegen.opcodes import Op, Slot
from neuroevo.codegen.symbols import (
    Index,
    Position,
    Symbol,
    Value,
    as_number,
    index_operand,
    is_zero,
    operand,
)


def read(slot: Slot) -> Symbol:
    """Returns what the slot holds at this point."""
    return Symbol(current_graph().append(Op.READ, slot, mask=slot.mask))


def read_row(name: str, size: int) -> np.ndarray:
    """Returns the elements of an input array."""
    return np.array([read(Slot(name, index)) for index in range(size)], object)


def assign(slot: Slot, value: Value) -> None:
    source = operand(value, slot.mask)
    op = Op.FILL if isinstance(source, float) else Op.ASSIGN
    current_graph().append(op, slot, source)


def when(mask: Value) -> AbstractContextManager[None]:
    """Opens a block that is skipped if the mask holds in no lane.

    It must do nothing to the lanes in which the mask does not hold.
    """
    if mask is True:
        return nullcontext()
    return current_graph().block(Op.IF_ANY, operand(mask, mask=True))


@contextmanager
def _repeat(count: Position) -> Iterator[Index]:
    graph = current_graph()
    counter = Slot(f"iteration{len(graph.nodes)}")
    with graph.block(Op.LOOP, counter, index_operand(count)):
        yield Index(graph.append(Op.ITERATION, counter))


@contextmanager
def loop(count: int) -> Iterator[Symbol]:
    """Opens a block that repeats, and yields the iteration's number, from 0, in every lane."""
    with _repeat(count) as iteration:
        yield as_number(iteration)


def each(count: Position) -> Iterator[Position]:
    """Iterates like `range`, but the loop's body is traced once, and repeats at run time."""
    if isinstance(count, Index) or count > 1:
        with _repeat(count) as iteration:
            yield iteration
    else:
        yield from range(count)


def break_unless_any(mask: Value) -> None:
    """Ends the innermost loop if the mask holds in no lane."""
    current_graph().append(Op.BREAK_UNLESS_ANY, operand(mask, mask=True))


def barrier(live: Value) -> None:
    """Marks where a GPU's threads may wait for one another; see cuda/rollout/task.h.

    A thread that is not `live` may skip the rest of the innermost loop's body. Every thread must
    get here equally often, so this cannot be inside `when`, or in a loop with `break_unless_any`.
    """
    current_graph().append(Op.BARRIER, operand(live, mask=True))


class Cell:
    """A variable: the way for a value to leave a block, or to reach a loop's next iteration."""

    def __init__(self, value: Value, mask: bool = False) -> None:
        self.slot = current_graph().new_variable(mask)
        self.set(value)

    def set(self, value: Value) -> None:
        assign(self.slot, value)

    def get(self) -> Symbol:
        return read(self.slot)

    def add(self, value: Value) -> None:
        self.set(self.get() + value)


class Cells:
    """A vector of variables."""

    def __init__(self, values: Iterable[Value]) -> None:
        self.cells = [Cell(value) for value in values]

    def set(self, values: Iterable[Value]) -> None:
        for cell, value in zip(self.cells, values, strict=True):
            cell.set(value)

    def get(self) -> np.ndarray:
        return np.array([cell.get() for cell in self.cells], object)

    def add(self, values: Iterable[Value]) -> None:
        for cell, value in zip(self.cells, values, strict=True):
            if not is_zero(value):
                cell.add(value)
