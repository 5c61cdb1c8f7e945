"""An evaluator of trees in float64 that shares no code with the product."""

import math

from neuroevo.trees.functions import BY_KIND, CONSTANT, VARIABLE


def angle(function):
    return lambda a: function(0.0 if abs(a) > 1e5 else a)


def exp(a):
    return 0.0 if a < -80 else math.exp(min(a, 80))


def power(a, b):
    if abs(a) <= 1e-37:
        return float(b == 0)
    sign = -1 if a < 0 and abs(b) < 1e5 and b % 2 == 1 else 1
    return exp(b * math.log(min(abs(a), 1e38))) * sign


MEANINGS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b if abs(b) > 1e-9 else 1.0,
    "neg": lambda a: -a,
    "abs": abs,
    "min": min,
    "max": max,
    "sqrt": lambda a: math.sqrt(abs(a)),
    "pow": power,
    "exp": exp,
    "log": lambda a: math.log(min(abs(a), 1e38)) if abs(a) > 1e-9 else 0.0,
    "sin": angle(math.sin),
    "cos": angle(math.cos),
    "tan": angle(math.tan),
    "tanh": lambda a: math.copysign(1, a) if abs(a) >= 8 else math.tanh(a),
    "less": lambda a, b: float(a < b),
    "greater": lambda a, b: float(a > b),
    "if": lambda a, b, c: b if a > 0 else c,
    "sign": lambda a: (a > 0) - (a < 0),
    "square": lambda a: a * a,
    "inv": lambda a: 1 / a if abs(a) > 1e-9 else 0.0,
    "atan2": lambda a, b: math.atan2(a or 0.0, b or 0.0),
    "less_equal": lambda a, b: float(a <= b),
    "greater_equal": lambda a, b: float(a >= b),
}


def value_of(tree, x, jitter=lambda: 1.0):
    """Each function's result is multiplied by `jitter()`. NaN if any would overflow float32."""
    nodes = iter(tree)

    def visit():
        kind, value = next(nodes)
        if kind in (CONSTANT, VARIABLE):
            return value if kind == CONSTANT else float(x[int(value)])
        function = BY_KIND[kind]
        result = MEANINGS[function.name](*[visit() for _ in range(function.arity)]) * jitter()
        if not abs(result) < 3e38:
            raise OverflowError
        return result

    try:
        return visit()
    except OverflowError:
        return math.nan


def well_conditioned(tree, x, generator):
    """The tree's value, or None where float32's rounding errors would move it by 1e-5 or more."""
    exact = value_of(tree, x)
    shaken = [value_of(tree, x, lambda: 1 + generator.uniform(-1e-6, 1e-6)) for _ in range(4)]
    return exact if all(abs(value - exact) < 1e-5 * (1 + abs(exact)) for value in shaken) else None
