"""Exact recovery of physical laws from data.

feynman.toml has the equations and ranges of the Feynman Symbolic Regression Database (Udrescu and
Tegmark, 2020), in its order. The first 40 are the benchmark. Settings are tuned on the others.
"""

import time
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measure import Figures

ROWS = 1000
SECONDS = 20.0
FUNCTIONS = ("add", "sub", "mul", "div", "square", "sqrt", "exp", "log", "sin", "cos")


class Law(NamedTuple):
    name: str
    expression: Any  # in SymPy, over positive symbols
    ranges: dict[str, list[float]]


def laws() -> list[Law]:
    import sympy

    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    found = []
    for name, entry in table.items():
        ranges = {key: value for key, value in entry.items() if key != "is"}
        symbols = {key: sympy.Symbol(key, positive=True) for key in ranges}
        found.append(Law(name, sympy.parse_expr(entry["is"], symbols), ranges))
    return found


def _recognized(number: Any) -> Any:
    """A float as a small fraction times a power of pi, if it is one to five digits."""
    import sympy

    for power in (0, 1, -1, 2, -2):
        fraction = sympy.Rational(float(number / sympy.pi**power)).limit_denominator(32)
        if abs(fraction * sympy.pi**power - number) < 1e-5 * abs(number):
            return fraction * sympy.pi**power
    return number


def is_law(found: Any, law: Law) -> bool:
    """Whether SymPy simplifies their ratio to a number that is 1 to four digits."""
    import sympy

    symbols = [sympy.Symbol(name, positive=True) for name in law.ranges]
    found = found.subs({sympy.Symbol(each.name, real=True): each for each in symbols})
    # SymPy can take minutes to fail, so a formula must first agree with the law on new rows.
    columns = _columns(law, seed=1)
    ratios = sympy.lambdify(symbols, found / law.expression)(*columns)
    if not np.median(abs(ratios - 1)) < 1e-4:
        return False

    # An estimator's sqrt and log take the size of their operand, which the law knows the sign of.
    def signed(operand: Any) -> Any:
        signs = np.unique(np.sign(sympy.lambdify(symbols, operand)(*columns)))
        return int(signs[0]) * operand if len(signs) == 1 else abs(operand)

    found = found.replace(sympy.Abs, signed)
    for form in (found, found.replace(lambda part: part.is_Float, _recognized)):
        ratio = sympy.simplify(form / law.expression)
        if not ratio.is_number:
            ratio = sympy.sqrt(sympy.simplify(ratio**2))
        if ratio.is_number and abs(ratio - 1) < 1e-4:
            return True
    return False


def _columns(law: Law, seed: int) -> list[np.ndarray]:
    draw = np.random.default_rng(seed).uniform
    return [draw(low, high, ROWS) for low, high in law.ranges.values()]


def attempt(law: Law, seconds: float, device: str, seed: int, **parameters: Any) -> Figures:
    import pandas as pd
    import sympy

    from neuroevo.estimators import SymbolicRegressor

    columns = _columns(law, seed=0)
    symbols = [sympy.Symbol(name, positive=True) for name in law.ranges]
    y = sympy.lambdify(symbols, law.expression)(*columns)
    model = SymbolicRegressor(
        generations=10**9,
        time_limit=seconds,
        functions=FUNCTIONS,
        device=device,
        random_state=seed,
    )
    start = time.perf_counter()
    model.set_params(**parameters).fit(pd.DataFrame(dict(zip(law.ranges, columns, strict=True))), y)
    return {
        "seconds": time.perf_counter() - start,
        "exact": is_law(model.to_sympy(), law),
        "formula": model.formulas_[0],
    }


def feynman(device: str) -> Figures:
    """How many of the first 40 Feynman equations SymbolicRegressor finds exactly, in 20 s each."""
    benchmark = laws()[:40]
    attempt(benchmark[0], 0.1, device, seed=0)  # compiles
    attempts = {law.name: attempt(law, SECONDS, device, seed=0) for law in benchmark}
    return {"exact": sum(each["exact"] for each in attempts.values()), "equations": attempts}
