"""Turns arithmetic written once in Python into source or a graph.

A function written against NumPy's names runs on arrays as it is. Called with `Symbol`s, and a `Tracer` in place of
NumPy, it reports each of its operations instead.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "less": "<",
    "greater": ">",
    "equal": "==",
}


class Tracer:
    """`emit(name, *operands)` gives the text of the result of NumPy's function of that name."""

    def __init__(self, emit: Callable[..., str], literal: Callable[[Any], str]) -> None:
        self._emit, self._literal = emit, literal

    def _call(self, name: str, *operands: Any) -> "Symbol":
        texts = (
            each.text if isinstance(each, Symbol) else self._literal(each) for each in operands
        )
        return Symbol(self, self._emit(name, *texts))

    def __getattr__(self, name: str) -> Callable[..., "Symbol"]:
        return functools.partial(self._call, name)


def _operation(name: str) -> Callable[..., "Symbol"]:
    return lambda *operands: operands[0].tracer._call(name, *operands)


@dataclass(frozen=True)
class Symbol:
    tracer: Tracer
    text: str

    __add__, __sub__, __mul__, __truediv__ = map(
        _operation, ("add", "subtract", "multiply", "divide")
    )
    __lt__, __gt__, __and__ = map(_operation, ("less", "greater", "logical_and"))
    __neg__, __matmul__ = map(_operation, ("negative", "matmul"))

    def __rmul__(self, other: float) -> "Symbol":
        return self.tracer.multiply(other, self)


def text_tracer(
    literal: Callable[[float], str], call: str, special: Mapping[str, str] | None = None
) -> Tracer:
    """Writes expressions as C and Python do. `call` formats a function's name, and `special` whole operations."""
    templates = {name: f"({{}} {sign} {{}})" for name, sign in OPERATORS.items()}
    templates |= {"negative": "(-{})", "logical_and": "({} & {})", **(special or {})}

    def emit(name: str, *operands: str) -> str:
        return (
            templates[name].format(*operands)
            if name in templates
            else f"{call.format(name)}({', '.join(operands)})"
        )

    return Tracer(emit, literal)
