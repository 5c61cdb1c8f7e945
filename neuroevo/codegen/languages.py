"""How each language spells the opcodes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from neuroevo.codegen.opcodes import Op
from neuroevo.kernels.source import float_literal


@dataclass(frozen=True)
class Language:
    """The table that drives the renderer. Each text is a format string."""

    literal: Callable[[float], str]  # of the nearest float32
    true: str
    false: str
    # Over an opcode's operands. A declaration's is over its `name`, and its operands as one `list`.
    spellings: Mapping[Op, str]
    function: str  # over an opcode's name; one that has no spelling is a call of this function
    define_number: str  # over a name and a value
    define_mask: str
    define_index: str = ""
    declare_variables: str = ""  # over the lengths of the arrays `cells` and `masks`


_OPERATORS = {
    Op.READ: "{}",
    Op.ADD: "({} + {})",
    Op.SUBTRACT: "({} - {})",
    Op.MULTIPLY: "({} * {})",
    Op.DIVIDE: "({} / {})",
    Op.NEGATIVE: "(-{})",
    Op.LESS: "({} < {})",
    Op.GREATER: "({} > {})",
    Op.LESS_EQUAL: "({} <= {})",
    Op.GREATER_EQUAL: "({} >= {})",
    Op.EQUAL: "({} == {})",
    Op.NOT_EQUAL: "({} != {})",
    Op.LOGICAL_AND: "({} & {})",
    Op.LOGICAL_OR: "({} | {})",
    Op.LOGICAL_XOR: "({} ^ {})",
}

# C++ on the types and functions of lanes.h, maths.h and task.h. Only this one has blocks
# and arrays.
LANES = Language(
    literal=float_literal,
    true="Mask(!Mask{})",
    false="Mask{}",
    spellings={
        **_OPERATORS,
        Op.LOGICAL_NOT: "(!{})",
        Op.WHERE: "select({}, {}, {})",
        Op.MINIMUM: "min({}, {})",
        Op.MAXIMUM: "max({}, {})",
        Op.ISNAN: "({0} != {0})",
        Op.KEYED_UNIFORM: "keyed_uniform({}, {}, {})",
        Op.RECIPROCAL: "(1.f / {})",
        Op.MULTIPLY_ADD: "fma({}, {}, {})",
        Op.MULTIPLY_SUBTRACT: "fma({}, {}, -{})",
        Op.SUBTRACT_PRODUCT: "fma(-{}, {}, {})",
        Op.LOAD: "splat<Lane>({}[{}])",
        Op.GATHER: "gather({}, to_int(splat<Lane>({})))",
        Op.AS_NUMBER: "splat<Lane>(float({}))",
        Op.ITERATION: "{}",
        Op.LOAD_INDEX: "{}[{}]",
        Op.ADD_INDICES: "({} + {})",
        Op.NUMBERS: "Lane {name}[{list}];",
        Op.INDICES: "int {name}[{list}];",
        Op.KNOWN_NUMBERS: "static const float {name}[] = {{{list}}};",
        Op.KNOWN_INDICES: "static const int {name}[] = {{{list}}};",
        Op.STORE: "{}[{}] = whole(splat<Lane>({}));",
        Op.STORE_INDEX: "{}[{}] = {};",
        Op.CALL: "{2}(assets, {1}, {0}, {3});",
        Op.ASSIGN: "{} = {};",
        Op.FILL: "{} = splat<Lane>({});",
        Op.IF_ANY: "if (any({})) {{",
        Op.LOOP: "NE_ROLLED for (int {0} = 0; {0} < {1}; {0}++) {{",
        Op.BREAK_UNLESS_ANY: "if (!any({})) break;",
        Op.BARRIER: "if (!barrier({})) continue;",
        Op.END: "}}",
    },
    function="{}",
    define_number="const Lane {} = {};",
    define_mask="const Mask {} = {};",
    define_index="const int {} = {};",
    declare_variables="Lane cells[{cells}];\nMask masks[{masks}];\n",
)


def _c_literal(value: float) -> str:
    text = f"{np.float32(value)!s}f"
    return f"({text})" if np.signbit(value) else text


# Needs math.h.
C99 = Language(
    literal=_c_literal,
    true="1",
    false="0",
    spellings={
        **_OPERATORS,
        Op.LOGICAL_NOT: "(!{})",
        Op.LOGICAL_AND: "({} && {})",
        Op.LOGICAL_OR: "({} || {})",
        Op.WHERE: "({} ? {} : {})",
        Op.ABS: "fabsf({})",
        Op.MINIMUM: "fminf({}, {})",
        Op.MAXIMUM: "fmaxf({}, {})",
        Op.ARCTAN2: "atan2f({}, {})",
        Op.ISNAN: "(isnan({}) != 0)",
        Op.ASSIGN: "{} = {};",
        Op.FILL: "{} = {};",
    },
    function="{}f",
    define_number="const float {} = {};",
    define_mask="const int {} = {};",
)

# Needs NumPy as np, and np.float32 as f.
PYTHON = Language(
    literal=lambda value: f"f({np.float32(value)!s})",
    true="np.True_",
    false="np.False_",
    spellings={**_OPERATORS, Op.ASSIGN: "{} = {}", Op.FILL: "{} = {}"},
    function="np.{}",
    define_number="{} = {}",
    define_mask="{} = {}",
)
