"""Records operations in the order in which they are traced."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar

from neuroevo.codegen.opcodes import MASK_VARIABLES, NUMBER_VARIABLES, Node, Op, Operand, Slot
from neuroevo.codegen.passes import remove_dead_code

_recording: ContextVar["Graph"] = ContextVar("graph")
current_graph = _recording.get


class Graph:
    """An exact graph: each operation becomes a node as it was written.

    NaN, infinities and the sign of zero therefore come out as they would from NumPy.
    """

    # A rule takes an opcode's operands and gives its result, in place of recording the opcode.
    rules: ClassVar[Mapping[Op, Callable[..., Any]]] = {}
    has_tables: ClassVar[bool] = True  # whether its language can read an array by a lane's index

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.open_blocks = [0]  # outermost first; each goes by the index at which it starts
        self.variable_counts = {NUMBER_VARIABLES: 0, MASK_VARIABLES: 0}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Makes this the graph to which operations on symbols go."""
        token = _recording.set(self)
        try:
            yield
        finally:
            _recording.reset(token)

    def append(self, op: Op, *operands: Operand, mask: bool = False) -> Node:
        """Adds a node for a statement, or for a value that depends on when it is computed."""
        node = Node(op, operands, len(self.nodes), self.open_blocks[-1], mask)
        self.nodes.append(node)
        return node

    def compute(self, op: Op, *operands: Operand) -> Node:
        """Adds a node for a value that depends on its operands alone."""
        return self.append(op, *operands, mask=op.info.gives_mask)

    def new_variable(self, mask: bool) -> Slot:
        array = MASK_VARIABLES if mask else NUMBER_VARIABLES
        slot = Slot(array, self.variable_counts[array], mask)
        self.variable_counts[array] += 1
        return slot

    @contextmanager
    def block(self, opening: Op, *operands: Operand) -> Iterator[None]:
        self.append(opening, *operands)
        self.open_blocks.append(len(self.nodes))
        yield
        self.open_blocks.pop()
        self.append(Op.END)

    def optimized(self) -> list[Node]:
        """Returns the nodes after every pass that is valid for this kind of graph."""
        return remove_dead_code(self.nodes)
