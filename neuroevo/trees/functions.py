"""The functions that trees may use. Each is defined once, here, for every consumer.

A definition takes a namespace with NumPy's names, then its operands. With NumPy it computes; with
`codegen.xp` it is traced. The functions are protected: finite operands give a finite result,
overflow aside.
"""

import functools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from neuroevo.codegen import xp as traced_xp
from neuroevo.codegen.flow import read
from neuroevo.codegen.graph import Graph
from neuroevo.codegen.languages import LANES, Language
from neuroevo.codegen.opcodes import Op, Slot
from neuroevo.codegen.render import render_expression
from neuroevo.errors import UserError, unknown

# The kinds of leaf. Kind 0 is padding.
CONSTANT = 1
VARIABLE = 2

TINY = 1e-9  # a divisor or a logarithm's operand this near to zero counts as zero
# Beyond this, float32 cannot place an angle within its turn to 1%, so it counts as zero.
MAX_ANGLE = 1e5
MAX_EXPONENT = 80.0
# From here on tanh is exactly 1. It is 4 ulps short, and libraries differ in where they arrive.
TANH_SATURATES = 8.0


@dataclass(frozen=True)
class Function:
    kind: int  # stored in policy files: never reuse or renumber one
    name: str
    arity: int
    define: Callable[..., Any]
    symbol: str = ""  # for those written between or before their operands

    @property
    def parameters(self) -> list[str]:
        return ["a", "b", "c"][: self.arity]

    def spelled(self, language: Language) -> str:
        """Renders the definition as an expression over its parameters, traced with no folding."""
        with Graph().recording():
            operands = [read(Slot(name)) for name in self.parameters]
            result = self.define(traced_xp, *operands)
        return render_expression(result.node, language)


def _angle(xp: Any, a: Any) -> Any:
    return xp.where(xp.abs(a) > MAX_ANGLE, 0.0, a)


def _exp(xp: Any, a: Any) -> Any:
    capped = xp.where(a > MAX_EXPONENT, MAX_EXPONENT, a)
    return xp.where(a < -MAX_EXPONENT, 0.0, xp.exp(capped))


def _log(xp: Any, a: Any, zero: float = TINY) -> Any:
    size = xp.abs(a)
    return xp.where(size > zero, xp.log(xp.where(size > 1e38, 1e38, size)), 0.0)


def _tanh(xp: Any, a: Any) -> Any:
    return xp.where(
        xp.abs(a) < TANH_SATURATES, xp.tanh(a), xp.where(a < 0.0, -1.0, xp.where(a > 0.0, 1.0, a))
    )


def _pow(xp: Any, a: Any, b: Any) -> Any:
    """Returns the true power wherever that is real and finite, and |a| ** b elsewhere.

    0 ** b is 0 unless b is 0.
    """
    nonzero = xp.abs(a) > 1e-37
    power = _exp(xp, b * _log(xp, a, 1e-37))
    power_of_zero = xp.where(xp.equal(b, 0.0), 1.0, 0.0)
    size = xp.where(nonzero, power, power_of_zero)
    odd = xp.equal(xp.abs(b - 2.0 * xp.rint(0.5 * b)), 1.0) & (xp.abs(b) < MAX_ANGLE)
    return xp.where(odd & (a < 0.0), -size, size)


def _sign(xp: Any, a: Any) -> Any:
    return xp.where(a < 0.0, -1.0, xp.where(a > 0.0, 1.0, 0.0))


def _atan2(xp: Any, a: Any, b: Any) -> Any:
    """Takes -0 as 0, since libraries differ on it. Halving keeps a sum of the two finite."""
    y = xp.where(xp.abs(a) < 1e-37, 0.0, 0.5 * a)
    x = xp.where(xp.abs(b) < 1e-37, 0.0, 0.5 * b)
    return xp.arctan2(y, x)


FUNCTIONS = (
    Function(3, "add", 2, lambda xp, a, b: a + b, "+"),
    Function(4, "sub", 2, lambda xp, a, b: a - b, "-"),
    Function(5, "mul", 2, lambda xp, a, b: a * b, "*"),
    Function(6, "div", 2, lambda xp, a, b: xp.where(xp.abs(b) > TINY, a / b, 1.0), "/"),
    Function(7, "neg", 1, lambda xp, a: -a),
    Function(8, "abs", 1, lambda xp, a: xp.abs(a)),
    Function(9, "min", 2, lambda xp, a, b: xp.where(b < a, b, a)),
    Function(10, "max", 2, lambda xp, a, b: xp.where(b > a, b, a)),
    Function(11, "sqrt", 1, lambda xp, a: xp.sqrt(xp.abs(a))),
    Function(12, "pow", 2, _pow, "**"),
    Function(13, "exp", 1, _exp),
    Function(14, "log", 1, _log),
    Function(15, "sin", 1, lambda xp, a: xp.sin(_angle(xp, a))),
    Function(16, "cos", 1, lambda xp, a: xp.cos(_angle(xp, a))),
    Function(17, "tan", 1, lambda xp, a: xp.tan(_angle(xp, a))),
    Function(18, "tanh", 1, _tanh),
    Function(19, "less", 2, lambda xp, a, b: xp.where(a < b, 1.0, 0.0), "<"),
    Function(20, "greater", 2, lambda xp, a, b: xp.where(a > b, 1.0, 0.0), ">"),
    Function(21, "if", 3, lambda xp, a, b, c: xp.where(a > 0.0, b, c)),
    Function(22, "sign", 1, _sign),
    Function(23, "square", 1, lambda xp, a: a * a),
    Function(24, "inv", 1, lambda xp, a: xp.where(xp.abs(a) > TINY, 1.0 / a, 0.0)),
    Function(25, "atan2", 2, _atan2),
    Function(26, "less_equal", 2, lambda xp, a, b: xp.where(a <= b, 1.0, 0.0), "<="),
    Function(27, "greater_equal", 2, lambda xp, a, b: xp.where(a >= b, 1.0, 0.0), ">="),
)
BY_KIND = {function.kind: function for function in FUNCTIONS}
EVERY_KIND = frozenset(BY_KIND)
BY_NAME = {function.name: function for function in FUNCTIONS}
BY_SYMBOL = {function.symbol: function for function in FUNCTIONS if function.symbol}
BY_SYMBOL["^"] = BY_NAME["pow"]
BY_SYMBOL["\u2264"] = BY_NAME["less_equal"]
BY_SYMBOL["\u2265"] = BY_NAME["greater_equal"]
COMPARISONS = ("less", "greater", "less_equal", "greater_equal")
ARITIES = [BY_KIND[kind].arity if kind in BY_KIND else 0 for kind in range(max(BY_KIND) + 1)]


def weighted_functions(names: Iterable[str]) -> dict[Function, float]:
    """Reads names or symbols with optional weights, such as ["add", "*", "sin:0.5"]."""
    chosen: dict[Function, float] = {}
    for entry in names:
        name, _, weight = entry.strip().lower().partition(":")
        function = BY_NAME.get(name.replace("-", "_")) or BY_SYMBOL.get(name)
        if function is None:
            raise unknown("function", name, BY_NAME)
        try:
            chosen[function] = float(weight or 1)
        except ValueError:
            chosen[function] = 0.0
        if not 0 < chosen[function] < math.inf:
            raise UserError(f"the weight in {entry!r} must be a positive number, as in {name}:0.5")
    if not chosen:
        raise UserError(f"--functions needs at least one of {', '.join(BY_NAME)}")
    return chosen


def allows_sums(functions: Iterable[str]) -> bool:
    """Returns whether these functions can write a weighted sum."""
    return {"add", "mul"} <= {function.name for function in weighted_functions(functions)}


# A tree never shares the work of a sine with a cosine, as the physics does.
_TREE_LANES = replace(
    LANES, spellings={**LANES.spellings, Op.SIN: "wave<false>({})", Op.COS: "wave<true>({})"}
)


@functools.cache
def kernel_table(kinds: frozenset[int] = EVERY_KIND) -> str:
    """Writes the NE_FUNCTIONS macro that cuda/trees/tree.h expands, for these kinds."""
    macros = {1: "UNARY", 2: "BINARY", 3: "TERNARY"}
    lines = ["#define NE_FUNCTIONS(UNARY, BINARY, TERNARY)"]
    for function in FUNCTIONS:
        if function.kind in kinds:
            lines.append(
                f"{macros[function.arity]}({function.kind}, {function.spelled(_TREE_LANES)})"
            )
    return " \\\n  ".join(lines) + "\n"
