"""Straight-line arithmetic as plain data, so that a file can hold it.

A program is a list of steps. Each is the name of an opcode in lower case, and its operands:

    ["read", "gyro", 0]         element 0 of the array gyro
    ["add", 3, 0.5]             a whole number is an earlier step's value; a float is itself
    ["assign", "out", 2, 7]     element 2 of the array out takes the value of step 7
"""

import math
from collections.abc import Mapping
from typing import Any

from neuroevo.codegen.folding import FoldingGraph
from neuroevo.codegen.graph import Graph
from neuroevo.codegen.opcodes import Node, Op, Role, Slot, Table
from neuroevo.codegen.passes import remove_dead_code

Program = list[list[Any]]

_FUNCTIONS = {op.function_name: op for op in Op if op.info.role is Role.ELEMENTWISE}
_IN_LIBRARIES = (Op.EXP, Op.LOG, Op.RINT)
_LARGEST = 3.4e38  # of float32


class PortableGraph(FoldingGraph):
    """Folds as the kernels do, but leaves exp, log and rint to each language's own library."""

    rules = {op: rule for op, rule in FoldingGraph.rules.items() if op not in _IN_LIBRARIES}  # noqa: RUF012
    has_tables = False


def program_of(graph: PortableGraph) -> Program:
    steps: Program = []
    step_indices: dict[Node, int] = {}
    for node in remove_dead_code(graph.nodes):
        step: list[Any] = [node.op.function_name]
        if node.op is Op.RECIPROCAL:
            step = ["divide", 1.0]
        elif node.op is Op.FILL:
            step = ["assign"]
        for operand in node.operands:
            if isinstance(operand, Slot):
                step += [operand.name, operand.element]
            elif isinstance(operand, Node):
                step.append(step_indices[operand])
            else:
                assert not isinstance(operand, Table)
                step.append(min(max(float(operand), -_LARGEST), _LARGEST))
        step_indices[node] = len(steps)
        steps.append(step)
    return steps


def _slot(name: Any, element: Any, sizes: Mapping[str, int]) -> Slot:
    if type(element) is not int or not 0 <= element < sizes[name]:
        raise ValueError(f"{name} has no element {element!r}")
    return Slot(name, element)


def _operand(value: Any, graph: Graph) -> Node | float:
    if type(value) is float and math.isfinite(value) and abs(value) <= _LARGEST:
        return value
    if type(value) is not int or value < 0 or graph.nodes[value].op is Op.ASSIGN:
        raise ValueError(f"{value!r} is no operand")
    return graph.nodes[value]


def graph_of(program: Program, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> Graph:
    """Builds a program's graph. It may read only `inputs`, and must assign all of `outputs`.

    Both map the names of arrays to their sizes. Raises ValueError, TypeError or LookupError for
    any other program, since a file may be anyone's.
    """
    graph = Graph()
    assigned = set()
    for name, *operands in program:
        if name == "read":
            array, element = operands
            graph.append(Op.READ, _slot(array, element, inputs))
        elif name == "assign":
            array, element, value = operands
            slot = _slot(array, element, outputs)
            graph.append(Op.ASSIGN, slot, _operand(value, graph))
            assigned.add(slot)
        else:
            op = _FUNCTIONS[name]
            if len(operands) != op.info.arity:
                raise ValueError(f"{name} takes {op.info.arity} operands")
            graph.compute(op, *(_operand(value, graph) for value in operands))
    if len(assigned) != sum(outputs.values()):
        raise ValueError("a program leaves some of its outputs unset")
    return graph
