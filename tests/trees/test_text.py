import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from neuroevo import Forest, UserError
from neuroevo.trees.functions import FUNCTIONS
from neuroevo.trees.text import format_tree, parse_tree, variable_names
from neuroevo.trees.tree import apply, constant, evaluate, to_arrays, variable

leaves = st.integers(0, 2).map(variable) | st.floats(
    width=32, allow_nan=False, allow_infinity=False
).map(constant)
trees = st.recursive(
    leaves,
    lambda parts: st.sampled_from(FUNCTIONS).flatmap(
        lambda f: st.tuples(*[parts] * f.arity).map(lambda t: apply(f.name, *t))
    ),
    max_leaves=12,
)


@settings(max_examples=500)
@given(trees, st.sampled_from([None, ("angle", "x_velocity", "e1")]))
@pytest.mark.slow
def test_printed_text_parses_to_the_same_bits(tree, names):
    again = parse_tree(format_tree(tree, names), names)
    assert [a.tobytes() for a in to_arrays([again], 200)] == [
        a.tobytes() for a in to_arrays([tree], 200)
    ]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x0^2", 4),
        ("x0 ** 3", -8),
        ("-x0^2", -4),
        ("-2^2", -4),
        ("2^-1", 0.5),
        ("2^3^2", 512),
        ("8/4/2", 1),
        ("1-2-3", -4),
        ("1e-3*x1", 0.003),
        (".5+5.", 5.5),
        ("--x1", 3),
        ("+x1", 3),
        ("3*-x0", 6),
        ("\ufeff x0\t*\r\nx1 ", -6),
        ("x1 \u2212 1", 2),
        ("SIN (pi/2)", 1),
        ("if(x0 < x1, 1, 2)", 1),
        ("max(x0,min(x1,1))", 1),
        ("x1 / 0", 1),
        ("div(x1, 2)", 1.5),
        ("1 + 1 > 1", 1),
        ("(x1 <= 3) + (x0 >= -1)", 1),
        ("sign(x0) * square(x1)", -9),
        ("inv(x0)", -0.5),
        ("atan2(0, x0)", np.pi),
    ],
)
def test_what_people_type(text, value):
    assert evaluate(parse_tree(text), np.float32([-2, 3])) == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x0 + * x1", "column 6: expected a number"),
        ("x0 x1", "column 4: expected an operator"),
        ("(x0 + 1", "column 1: this bracket"),
        ("x0)", "column 3"),
        ("", "column 1: the formula ends"),
        ("1 + sine(x0)", "column 5: .*did you mean sin"),
        ("max(x0)", "max takes 2 operands, not 1"),
        ("angel", "did you mean angle"),
        ("x7", "x0 to x1"),
        ("1e39", "too large"),
        ("1,5", "column 2"),
        ("x0 < 1 < 2", "do not chain"),
        ("sin x0", "needs brackets"),
        ("__import__('os')", "unknown function"),
    ],
)
def test_mistakes_are_pointed_at(text, message):
    with pytest.raises(UserError, match=message):
        parse_tree(text, ("angle", "speed"))


@pytest.mark.parametrize(
    "text",
    [
        "sin(" * 10_000 + "x0" + ")" * 10_000,
        "(" * 10_000 + "x0" + ")" * 10_000,
        "x0+" * 10_000 + "1",
    ],
    ids=["calls", "brackets", "sum"],
)
def test_an_enormous_formula_is_refused(text):
    with pytest.raises(UserError, match="at most 4096"):
        Forest.parse([text])


def test_the_deepest_allowed_formula_prints_and_runs():
    text = "abs(" * 4095 + "x0" + ")" * 4095
    assert Forest.parse([text]).formulas(0) == [text]
    assert evaluate(parse_tree(text), np.float32([-2])) == 2


@settings(max_examples=1500)
@given(
    st.lists(
        st.sampled_from([*"+-*/^(),<> .e", "x0", "1", "2.5", "sin", "if", "max"]) | st.characters(),
        max_size=14,
    ).map("".join)
)
@pytest.mark.slow
def test_any_text_is_parsed_or_refused(text):
    try:
        tree = parse_tree(text)
    except UserError as error:
        assert "column" in str(error)
    else:
        assert parse_tree(format_tree(tree)) == tree


def test_names_become_distinct_identifiers():
    names = ["tip speed", "tip-speed", "sin", "x0", "2nd", "", "a*/\n<b>"]
    assert variable_names(names, 7) == ("tip_speed", "x1", "x2", "x3", "x4", "x5", "a_b")
