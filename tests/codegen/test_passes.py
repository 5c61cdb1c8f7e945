"""The passes over a graph."""

import pytest

from neuroevo.codegen.flow import assign, loop, read, when
from neuroevo.codegen.graph import Graph
from neuroevo.codegen.memory import Array
from neuroevo.codegen.opcodes import Op, Slot
from neuroevo.codegen.passes import fuse_products, remove_dead_code, share_arrays


@pytest.fixture
def graph():
    graph = Graph()
    with graph.recording():
        yield graph


def inputs():
    return [read(Slot(name)) for name in "abc"]


def opcodes(nodes):
    return [node.op for node in nodes if node.op is not Op.READ]


def test_only_what_a_statement_depends_on_is_kept(graph):
    a, b, c = inputs()
    abs(a / c)
    total = a + b
    assign(Slot("y"), total)
    assert remove_dead_code(graph.nodes) == [a.node, b.node, total.node, graph.nodes[-1]]


def test_a_block_keeps_its_condition(graph):
    a, b, c = inputs()
    with when(a < b):
        abs(c)
    assert opcodes(remove_dead_code(graph.nodes)) == [Op.LESS, Op.IF_ANY, Op.END]


@pytest.mark.parametrize(
    ("formula", "fused"),
    [
        (lambda a, b, c: a * b + c, Op.MULTIPLY_ADD),
        (lambda a, b, c: c + a * b, Op.MULTIPLY_ADD),
        (lambda a, b, c: a * b - c, Op.MULTIPLY_SUBTRACT),
        (lambda a, b, c: c - a * b, Op.SUBTRACT_PRODUCT),
    ],
)
def test_a_product_moves_into_its_sum(graph, formula, fused):
    a, b, c = inputs()
    result = formula(a, b, c)
    assert opcodes(fuse_products(graph.nodes)) == [fused]
    assert result.node.operands == (a.node, b.node, c.node)


def test_of_two_products_the_right_one_is_fused(graph):
    a, b, c = inputs()
    left = a * b
    result = left + b * c
    assert opcodes(fuse_products(graph.nodes)) == [Op.MULTIPLY, Op.MULTIPLY_ADD]
    assert result.node.operands == (b.node, c.node, left.node)


def test_a_product_with_two_uses_stays(graph):
    a, b, c = inputs()
    product = a * b
    assign(Slot("y"), (product + c) / product)
    assert opcodes(fuse_products(graph.nodes)) == [Op.MULTIPLY, Op.ADD, Op.DIVIDE, Op.ASSIGN]


def test_a_product_does_not_move_into_a_loop(graph):
    a, b, _ = inputs()
    product = a * b
    with loop(3) as turn:
        total = product + turn
    assert product.node in fuse_products(graph.nodes)
    assert total.node.op is Op.ADD


def use(array):
    array.write(0, read(Slot("a")))
    assign(Slot("y"), array.load(1))


def lengths(graph):
    return [node.operands[0] for node in share_arrays(graph.nodes) if node.op is Op.NUMBERS]


def test_an_array_takes_the_memory_of_a_dead_one(graph):
    first = Array(3)
    use(first)
    with loop(2):
        use(Array(5))
    assert lengths(graph) == [5]
    stores = [node for node in graph.nodes if node.op is Op.STORE]
    assert [store.operands[0] for store in stores] == [first.columns[0].node] * 2


def test_an_array_lives_until_the_end_of_a_loop_that_uses_it(graph):
    carried = Array(3)
    with loop(2):
        use(carried)
        use(Array(5))
    assert lengths(graph) == [3, 5]


def test_an_array_does_not_take_memory_that_is_out_of_scope_or_taken(graph):
    with loop(2):
        use(Array(2))
    use(Array(3))
    both = Array(4), Array(5)
    for array in both:
        use(array)
    assert lengths(graph) == [2, 4, 5]
