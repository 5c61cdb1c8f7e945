"""Rewrites of a graph. Each takes its nodes in order, and gives those that remain."""

from collections import Counter, defaultdict

from neuroevo.codegen.opcodes import MASK_VARIABLES, NUMBER_VARIABLES, Node, Op, Operand, Role, Slot

# The fused opcode, by the sum's opcode and the side that the product is on.
_FUSED = {
    Op.ADD: {"right": Op.MULTIPLY_ADD, "left": Op.MULTIPLY_ADD},
    Op.SUBTRACT: {"right": Op.SUBTRACT_PRODUCT, "left": Op.MULTIPLY_SUBTRACT},
}


def _written(statement: Node) -> "Operand | None":
    """Returns the variable or array that a statement writes, unless that is an output."""
    if statement.op in (Op.STORE, Op.STORE_INDEX, Op.CALL):
        return statement.operands[0]
    if statement.op in (Op.ASSIGN, Op.FILL):
        slot = statement.operands[0]
        if isinstance(slot, Slot) and slot.name in (NUMBER_VARIABLES, MASK_VARIABLES):
            return slot
    return None


def remove_dead_code(nodes: list[Node]) -> list[Node]:
    """Keeps the outputs and the blocks, and whatever they depend on, through variables too."""
    pending: list[Node] = []
    writers: dict[Operand, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.op.info.role is Role.STATEMENT:
            target = _written(node)
            if target is None:
                pending.append(node)
            else:
                writers[target].append(node)

    needed = set(pending)
    while pending:
        node = pending.pop()
        sources = [operand for operand in node.operands if isinstance(operand, Node)]
        if node.op in (Op.READ, Op.LOAD, Op.LOAD_INDEX):
            sources += writers.pop(node.operands[0], [])
        elif node.op is Op.CALL:
            sources += writers.pop(node.operands[1], [])
        for source in sources:
            if source not in needed:
                needed.add(source)
                pending.append(source)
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
