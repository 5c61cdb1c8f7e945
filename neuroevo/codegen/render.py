"""Writes a graph as source, in any language that has a table."""

from collections import Counter
from collections.abc import Callable

from neuroevo.codegen.graph import Graph
from neuroevo.codegen.languages import Language
from neuroevo.codegen.opcodes import Node, Op, Operand, Role, Slot

_DEEPEST = 8  # operations within one another, on a line for people to read


def render_statements(graph: Graph, language: Language) -> str:
    """Renders a function's body, with a line for each node that the graph's passes leave."""
    lines = [_line(node, language) + "\n" for node in graph.optimized()]
    # C++ has no empty arrays.
    lengths = {array: count + 1 for array, count in graph.variable_counts.items()}
    return language.declare_variables.format(**lengths) + "".join(lines)


def render_expression(node: Node, language: Language) -> str:
    """Renders one value as a nested expression. A node that it uses twice is written twice."""
    return _operation(node, language, lambda inner: render_expression(inner, language))


def render_for_reading(graph: Graph, language: Language) -> list[str]:
    """Lines in which a value has a name only if it is used again, or its line would be too deep.

    The graph must have no blocks, and must not write what it reads.
    """
    nodes = graph.optimized()
    uses = Counter(each for node in nodes for each in node.operands if isinstance(each, Node))
    texts: dict[Node, str] = {}
    depths: Counter[Operand] = Counter()
    lines = []
    for node in nodes:
        text = _operation(node, language, texts.__getitem__)
        depth = 1 + max(depths[operand] for operand in node.operands)
        if node.op.info.role is Role.STATEMENT:
            lines.append(text)
        elif node.op is Op.READ or (uses[node] == 1 and depth < _DEEPEST):
            texts[node] = text
            depths[node] = depth
        else:
            texts[node] = _name(node)
            definition = language.define_mask if node.mask else language.define_number
            lines.append(definition.format(_name(node), text))
    return lines


def _name(node: Node) -> str:
    return f"v{node.index}"


def _line(node: Node, language: Language) -> str:
    role = node.op.info.role
    if role is Role.DECLARATION:
        operands = ", ".join(_operand(operand, language, _name) for operand in node.operands)
        return language.spellings[node.op].format(name=_name(node), list=operands)

    text = _operation(node, language, _name)
    if role is Role.STATEMENT:
        return text
    if role is Role.INDEX:
        return language.define_index.format(_name(node), text)
    definition = language.define_mask if node.mask else language.define_number
    return definition.format(_name(node), text)


def _operation(node: Node, language: Language, refer_to: Callable[[Node], str]) -> str:
    operands = [_operand(operand, language, refer_to) for operand in node.operands]
    if node.op in language.spellings:
        return language.spellings[node.op].format(*operands)
    if node.op.info.role is not Role.ELEMENTWISE:
        raise ValueError(f"this language has no spelling of {node.op.name}")
    function = language.function.format(node.op.function_name)
    return f"{function}({', '.join(operands)})"


def _operand(operand: Operand, language: Language, refer_to: Callable[[Node], str]) -> str:
    match operand:
        case Node():
            return refer_to(operand)
        case float():
            return language.literal(operand)
        case bool():
            return language.true if operand else language.false
        case int():
            return str(operand)
        case Slot(element=int()):
            return f"{operand.name}[{operand.element}]"
        case _:
            return operand.name
