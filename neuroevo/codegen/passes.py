"""Rewrites of a graph. Each takes its nodes in order, and gives those that remain."""

from collections import Counter, defaultdict

from neuroevo.codegen.opcodes import MASK_VARIABLES, NUMBER_VARIABLES, Node, Op, Operand, Role, Slot

_OPENINGS = (Op.IF_ANY, Op.LOOP)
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


def _last_uses(nodes: list[Node]) -> dict[Node, int]:
    """Returns the position after which each array of numbers is dead.

    A use inside an inner block lasts until that block ends, since the block may be a loop.
    """
    last_uses: dict[Node, int] = {}
    depths: dict[Node, int] = {}
    used_in_blocks: list[set[Node]] = [set()]  # of arrays from outside each open block
    for position, node in enumerate(nodes):
        used = {each for each in node.operands if isinstance(each, Node) and each in depths}
        if node.op is Op.NUMBERS:
            depths[node] = len(used_in_blocks)
        elif node.op in _OPENINGS:
            used_in_blocks.append(set())
        elif node.op is Op.END:
            used = used_in_blocks.pop()
        for array in used:
            last_uses[array] = position
            if depths[array] < len(used_in_blocks):
                used_in_blocks[-1].add(array)
    return last_uses


def _known_length(node: Node) -> int:
    """Returns 0 unless the node declares an array of numbers whose length is known here."""
    length = node.operands[0] if node.op is Op.NUMBERS else 0
    return length if isinstance(length, int) else 0


def share_arrays(nodes: list[Node]) -> list[Node]:
    """Gives an array of numbers the memory of a dead one that is in scope, changing nodes in place.

    A compiler keeps each array until the end of its block, and so would need a larger stack.
    """
    last_uses = _last_uses(nodes)
    lengths: dict[Node, int] = {}  # of the arrays that stay
    owners: dict[Node, Node] = {}  # of the others' memory
    in_scope: list[list[Node]] = [[]]
    for position, node in enumerate(nodes):
        node.operands = tuple(
            owners.get(each, each) if isinstance(each, Node) else each for each in node.operands
        )
        if node.op in _OPENINGS:
            in_scope.append([])
        elif node.op is Op.END:
            in_scope.pop()
        elif (length := _known_length(node)) > 1:  # a single number can stay in a register
            dead = [array for block in in_scope for array in block if last_uses[array] < position]
            if dead:
                owners[node] = owner = min(dead, key=lambda array: abs(lengths[array] - length))
                lengths[owner] = max(lengths[owner], length)
                last_uses[owner] = last_uses[node]
            else:
                in_scope[-1].append(node)
                lengths[node] = length
    for array, length in lengths.items():
        array.operands = (length,)
    return [node for node in nodes if node not in owners]
