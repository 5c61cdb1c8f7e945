"""Turns arithmetic written once in Python into kernel source.

A function written against the NumPy names below runs on arrays as it is. Called with `Symbol`s, and this
module in place of NumPy, it gives the C++ for the same computation on lanes.
"""

from collections.abc import Callable
from dataclasses import dataclass

from neuroevo.kernels.source import float_literal


def _spell(value: "Symbol | float") -> str:
    return value.text if isinstance(value, Symbol) else float_literal(value)


def _template(text: str) -> Callable[..., "Symbol"]:
    return lambda *operands: Symbol(text.format(*map(_spell, operands)))


@dataclass(frozen=True)
class Symbol:
    text: str

    __add__ = _template("({} + {})")
    __sub__ = _template("({} - {})")
    __mul__ = _template("({} * {})")
    __rmul__ = _template("({1} * {0})")
    __truediv__ = _template("({} / {})")
    __neg__ = _template("(-{})")
    __lt__ = _template("({} < {})")
    __gt__ = _template("({} > {})")
    __and__ = _template("({} & {})")


where = _template("select({}, {}, {})")
abs, sqrt, rint = _template("abs({})"), _template("sqrt({})"), _template("rint({})")
exp, log, tanh = _template("exp({})"), _template("log({})"), _template("tanh({})")
sin, cos, tan = _template("sin({})"), _template("cos({})"), _template("tan({})")
equal = _template("({} == {})")
