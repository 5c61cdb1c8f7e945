"""What a folding graph simplifies, and an exact graph does not."""

import numpy as np
import pytest

from neuroevo.codegen import xp
from neuroevo.codegen.flow import assign, read, when
from neuroevo.codegen.folding import FoldingGraph
from neuroevo.codegen.graph import Graph
from neuroevo.codegen.languages import C99, LANES
from neuroevo.codegen.opcodes import Op, Slot
from neuroevo.codegen.render import render_expression
from neuroevo.codegen.symbols import operand


def traced(graph, formula, language=C99):
    """The formula's text over a and b, or its value if that is known."""
    with graph.recording():
        result = operand(formula(read(Slot("a")), read(Slot("b"))))
    return result if isinstance(result, float) else render_expression(result, language)


@pytest.mark.parametrize(
    ("formula", "exact", "folded"),
    [
        (lambda a, b: a * 0, "(a * 0.0f)", 0.0),
        (lambda a, b: a - a, "(a - a)", 0.0),
        (lambda a, b: 0 + a, "(0.0f + a)", "a"),
        (lambda a, b: -1 * a, "((-1.0f) * a)", "(-a)"),
        (lambda a, b: a / 4, "(a / 4.0f)", "(a * 0.25f)"),
        (lambda a, b: b - a, "(b - a)", "(-(a - b))"),
        (lambda a, b: -b * -a, "((-b) * (-a))", "(a * b)"),
        (lambda a, b: abs(-a), "fabsf((-a))", "fabsf(a)"),
        (lambda a, b: xp.where(a < b, 0.0, -0.0), "((a < b) ? 0.0f : (-0.0f))", 0.0),
        (lambda a, b: (a < b) & False, "(((a < b) && 0) ? 1.0f : 0.0f)", 0.0),
    ],
)
def test_a_graph_folds_only_if_it_opts_in(formula, exact, folded):
    assert traced(Graph(), formula) == exact
    assert traced(FoldingGraph(), formula) == folded


def test_an_exact_graph_tells_the_two_zeros_apart():
    assert traced(Graph(), lambda a, b: a * 0.0 + a * -0.0) == "((a * 0.0f) + (a * (-0.0f)))"


@pytest.mark.parametrize(("kind", "last"), [(Graph, Op.ADD), (FoldingGraph, Op.MULTIPLY_ADD)])
def test_only_a_folding_graph_fuses_products(kind, last):
    graph = kind()
    with graph.recording():
        a = read(Slot("a"))
        product = a * a
        abs(product)  # a dead use does not stand in the way
        assign(Slot("y"), product + a)
    assert graph.optimized()[-2].op is last


def test_a_value_is_shared_only_while_it_is_in_scope():
    with FoldingGraph().recording():
        a = read(Slot("a"))
        outside = xp.sin(a)
        with when(a > 0):
            assert xp.sin(a).node is outside.node
            inside = xp.cos(a)
        assert xp.cos(a).node is not inside.node


def test_a_mask_counts_as_one_or_zero():
    assert traced(FoldingGraph(), lambda a, b: (a < b) * 2) == "(((a < b) ? 1.0f : 0.0f) * 2.0f)"


@pytest.mark.parametrize("name", ["tan", "isnan"])
def test_a_folding_graph_refuses_what_it_could_get_wrong(name):
    with pytest.raises(TypeError, match=f"xp has no {name}"):
        traced(FoldingGraph(), lambda a, b: getattr(xp, name)(a), LANES)


def test_xp_computes_known_numbers_and_broadcasts_over_arrays():
    assert xp.clip(xp.sqrt(16.0), 0.0, 3.0) == 3.0
    with FoldingGraph().recording():
        a = read(Slot("a"))
        known, unknown = xp.maximum(np.array([-1.0, a], object), 2.0)
    assert known == 2.0
    assert render_expression(unknown.node, C99) == "fmaxf(a, 2.0f)"


def test_python_cannot_branch_on_a_symbol():
    with pytest.raises(TypeError, match="branches"):
        traced(Graph(), lambda a, b: max(a, b))
