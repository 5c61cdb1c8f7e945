"""The renderer, and each language's table."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, assign, break_unless_any, loop, read, when
from neuroevo.codegen.folding import FoldingGraph
from neuroevo.codegen.graph import Graph
from neuroevo.codegen.languages import C99, LANES, PYTHON
from neuroevo.codegen.opcodes import Op, Role, Slot
from neuroevo.codegen.render import render_expression, render_statements

ELEMENTWISE = [op for op in Op if op.info.role is Role.ELEMENTWISE]
SAMPLES = np.float32([[0.5, 2.5, 3], [1.75, 0.25, -1], [2.5, 2.5, 0], [1.25, 3, 7]])


def every_function(namespace, x):
    """One result for each elementwise opcode."""
    masks = [x[0] < x[1], x[0] > 1.0]
    results = []
    for op in ELEMENTWISE:
        count = op.info.mask_operands
        function = getattr(namespace, op.function_name)
        results.append(function(*masks[:count], *x[count : op.info.arity]))
    return results


def every_function_in(language):
    graph = Graph()
    with graph.recording():
        x = [read(Slot("x", index)) for index in range(3)]
        for index, result in enumerate(every_function(xp, x)):
            assign(Slot("y", index), result)
    return render_statements(graph, language)


def test_python_gives_numpys_result_for_every_function():
    source = every_function_in(PYTHON)
    for x in SAMPLES:
        y = np.full(len(ELEMENTWISE), np.nan, np.float32)
        exec(source, {"np": np, "f": np.float32, "x": x, "y": y})
        np.testing.assert_array_equal(y, np.float32(every_function(np, x)))


def test_c_gives_numpys_result_for_every_function():
    body = every_function_in(C99)
    Path("all.c").write_text(f"#include <math.h>\nvoid run(const float *x, float *y) {{\n{body}}}")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wdouble-promotion", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["gcc", *flags, "all.c", "-lm", "-o", "all.so"], check=True)
    library = ctypes.CDLL(Path("all.so").resolve())
    for x in SAMPLES:
        y = np.full(len(ELEMENTWISE), np.nan, np.float32)
        library.run(x.ctypes, y.ctypes)
        np.testing.assert_allclose(y, np.float32(every_function(np, x)), rtol=1e-6)


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        (LANES, "select((abs(a) > 5.0e-01f), tanh(a), (-2.0e+00f))"),
        (C99, "((fabsf(a) > 0.5f) ? tanhf(a) : (-2.0f))"),
        (PYTHON, "np.where((np.abs(a) > f(0.5)), np.tanh(a), f(-2.0))"),
    ],
)
def test_an_expression_in_each_language(language, expected):
    with Graph().recording():
        a = read(Slot("a"))
        result = xp.where(abs(a) > 0.5, xp.tanh(a), -2.0)
    assert render_expression(result.node, language) == expected


def test_variables_and_blocks_on_lanes():
    graph = FoldingGraph()
    with graph.recording():
        x = read(Slot("state", 0))
        total = Cell(0.0)
        going = Cell(True, mask=True)
        with loop(3) as turn:
            with when(going.get()):
                total.set(total.get() - x * turn)
            break_unless_any(x > 1.0)
        assign(Slot("reward"), total.get())
        Cell(x * 2.0)  # which nothing reads
    assert render_statements(graph, LANES).splitlines() == [
        "Lane cells[3];",
        "Mask masks[2];",
        "const Lane v0 = state[0];",
        "cells[0] = splat<Lane>(0.0e+00f);",
        "masks[0] = Mask(!Mask{});",
        "NE_ROLLED for (int iteration3 = 0; iteration3 < 3; iteration3++) {",
        "const int v4 = iteration3;",
        "const Lane v5 = splat<Lane>(float(v4));",
        "const Mask v6 = masks[0];",
        "if (any(v6)) {",
        "const Lane v8 = cells[0];",
        "const Lane v10 = fma(-v0, v5, v8);",
        "cells[0] = v10;",
        "}",
        "const Mask v13 = (v0 > 1.0e+00f);",
        "if (!any(v13)) break;",
        "}",
        "const Lane v16 = cells[0];",
        "reward = v16;",
    ]


def test_an_opcode_that_a_language_lacks_is_named():
    graph = Graph()
    with graph.recording(), loop(2):
        pass
    with pytest.raises(ValueError, match="LOOP"):
        render_statements(graph, PYTHON)
