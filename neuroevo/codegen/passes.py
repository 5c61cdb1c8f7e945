"""Rewrites of a graph. Each takes its nodes in order, and gives those that remain."""

from collections import Counter

from neuroevo.codegen.opcodes import Node, Op, Role

# The fused opcode, by the sum's opcode and the side that the product is on.
_FUSED = {
    Op.ADD: {"right": Op.MULTIPLY_ADD, "left": Op.MULTIPLY_ADD},
    Op.SUBTRACT: {"right": Op.SUBTRACT_PRODUCT, "left": Op.MULTIPLY_SUBTRACT},
}


def remove_dead_code(nodes: list[Node]) -> list[Node]:
    """Keeps the statements, and the values that they depend on."""
    needed: set[Node] = set()
    for node in reversed(nodes):
        if node in needed or node.op.row.role is Role.STATEMENT:
            needed.add(node)
            needed.update(operand for operand in node.operands if isinstance(operand, Node))
    return [node for node in nodes if node in needed]


def fuse_products(nodes: list[Node]) -> list[Node]:
    """Moves each product that only one sum uses into that sum, whose node it changes in place.

    The fused operation rounds once where the two rounded twice, so this is not exact. A product
    from outside the sum's block stays there, or a loop would repeat it. Dead code counts as a use.
    """
    uses = Counter(
        operand for node in nodes for operand in node.operands if isinstance(operand, Node)
    )
    fused: set[Node] = set()
    for node in nodes:
        if node.op not in _FUSED:
            continue
        left, right = node.operands
        for side, product, other in (("right", right, left), ("left", left, right)):
            if (
                isinstance(product, Node)
                and product.op is Op.MULTIPLY
                and uses[product] == 1
                and product.block == node.block
            ):
                node.op = _FUSED[node.op][side]
                node.operands = (*product.operands, other)
                fused.add(product)
                break
    return [node for node in nodes if node not in fused]
