"""Arrays and tables: what stays a constant, and what is left of the unread."""

from typing import NamedTuple

import numpy as np
import pytest

from neuroevo.codegen.flow import assign, each, read
from neuroevo.codegen.folding import FoldingGraph
from neuroevo.codegen.languages import LANES
from neuroevo.codegen.memory import Array, Table
from neuroevo.codegen.opcodes import Slot
from neuroevo.codegen.render import render_statements
from neuroevo.codegen.symbols import Index, Symbol


class Row(NamedTuple):
    shared: float
    place: int
    vector: np.ndarray


def test_a_table_looks_up_only_the_columns_that_differ():
    graph = FoldingGraph()
    with graph.recording():
        x = read(Slot("x"))
        rows = [Row(2.0, 3 * i, np.array([0.0, x, i + 0.5, x * i], object)) for i in range(3)]
        for row in Table(rows):
            assert row.shared == 2.0
            assert isinstance(row.place, Index)
            assert row.vector[0] == 0.0
            assert row.vector[1] is x
            assign(Slot("out"), row.vector[2] + row.vector[3])
    source = render_statements(graph, LANES)
    assert source.count("[] = {5.0e-01f, 1.5e+00f, 2.5e+00f};") == 1
    assert source.count("[3];") == 1  # the column of symbols
    assert "static const int" not in source  # nothing used the place


def test_an_array_keeps_only_what_varies_and_is_read():
    graph = FoldingGraph()
    with graph.recording():
        x = read(Slot("x"))
        array = Array(5, 3)
        for index in each(5):
            array.write(index, [1.5, x, x * 7.0])
            array.add(index, [0.0, 0.0, x])
        known, varying, _ = array.read(2)
        assign(Slot("out"), varying)
        assert known == 1.5
        assert isinstance(varying, Symbol)
        with pytest.raises(AssertionError, match="constant"):
            array.write(0, [2.5, x, x])
    source = render_statements(graph, LANES)
    assert source.count("[5];") == 1
    assert "7.0" not in source
