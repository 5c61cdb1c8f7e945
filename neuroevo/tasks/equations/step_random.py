"""The `random` that a NumpyTask draws from during a step."""

import math
from typing import Any

import numpy as np

from neuroevo.codegen.opcodes import Op
from neuroevo.codegen.symbols import record
from neuroevo.codegen.traced.array import symbols_of, traced
from neuroevo.codegen.traced.errors import TraceError
from neuroevo.codegen.traced.functions import has_symbols
from neuroevo.tasks.keys import as_share, draw_indices, scrambled

MOST_EVENTS = 64
_TRACEABLE = (
    "draw with uniform, normal, integers, choice, binomial, poisson, exponential or lognormal"
)


class StepRandom:
    """Has the usual methods of a NumPy generator. `xp` is NumPy or its stand-in.

    A number depends only on the episode's key, the step, the hook's stream and how many came before
    it. So it is the same in the kernel and in float64, and for every member.
    """

    def __init__(self, xp: Any, key: Any, step: Any, stream: int) -> None:
        self._xp = xp
        self._key = key
        self._step = step
        self._stream = stream
        self._drawn = 0

    def _indices(self, count: int) -> range:
        indices = draw_indices(self._stream, self._drawn, count)
        self._drawn += count
        return indices

    def _shape(self, size: Any, *parameters: Any) -> tuple[int, ...]:
        if size is not None:
            return tuple(size) if isinstance(size, tuple | list) else (size,)
        shapes = [self._xp.shape(each) for each in parameters if not isinstance(each, int | float)]
        return np.broadcast_shapes(*shapes) if shapes else ()

    def random(self, size: Any = None) -> Any:
        shape = self._shape(size)
        indices = self._indices(math.prod(shape))
        if self._xp is np:
            of_step = scrambled(scrambled(self._key) + self._step)
            shares = [as_share(scrambled(of_step + index)) for index in indices]
            return np.reshape(shares, shape) if shape else np.float64(shares[0])
        key, step = symbols_of([self._key, self._step])
        symbols = [record(Op.KEYED_UNIFORM, key, step, index) for index in indices]
        return traced(np.array(symbols, object).reshape(shape))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return low + self._xp.subtract(high, low) * self.random(self._shape(size, low, high))

    def standard_normal(self, size: Any = None) -> Any:
        radius = np.sqrt(-2.0 * np.log(self.random(size)))  # Box and Muller
        return radius * np.cos(2 * math.pi * self.random(size))

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return loc + self._xp.multiply(scale, self.standard_normal(self._shape(size, loc, scale)))

    def multivariate_normal(self, mean: Any, cov: Any, size: Any = None) -> Any:
        variances, axes = np.linalg.eigh(np.asarray(cov))
        standard = self.standard_normal((*self._shape(size), len(variances)))
        return mean + standard @ (axes * np.sqrt(variances.clip(0))).T

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return np.exp(self.normal(mean, sigma, size))

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._xp.multiply(scale, -np.log(self.random(self._shape(size, scale))))

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        shape = self._shape(size, loc, scale)
        return loc + self.exponential(scale, shape) - self.exponential(scale, shape)

    def integers(self, low: Any, high: Any = None, size: Any = None, endpoint: bool = False) -> Any:
        if high is None:
            low, high = 0, low
        count = self._xp.subtract(high, low) + endpoint
        return low + (count * self.random(self._shape(size, count))).astype(int)

    def binomial(self, n: int, p: Any, size: Any = None) -> Any:
        return np.sum(self.random((n, *self._shape(size, p))) < p, axis=0)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        """Inverts the distribution. In a kernel, a rate that varies gives at most `MOST_EVENTS`."""
        xp = self._xp
        rates = xp.expand_dims(xp.maximum(lam, 1e-30), -1)
        is_known = not has_symbols(symbols_of(rates))
        counts = np.arange(
            int(rates.max() + 8 * rates.max() ** 0.5 + 12) if is_known else MOST_EVENTS
        )
        log_factorials = np.log(counts.clip(1)).cumsum()
        below = xp.cumsum(xp.exp(counts * xp.log(rates) - rates - log_factorials), -1)
        return xp.sum(below < xp.expand_dims(self.random(self._shape(size, lam)), -1), -1)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        xp = self._xp
        if not replace:
            return self._any_other("choice")(a, size, replace, p)
        options = xp.asarray(a) if xp.ndim(a) else np.arange(a)
        if p is None:
            return xp.take(options, self.integers(len(options), size=size), axis=0)
        return xp.take(options, xp.searchsorted(xp.cumsum(p)[:-1], self.random(size)), axis=0)

    def _any_other(self, name: str) -> Any:
        """Returns a method of a real generator, which a kernel does not have."""
        if self._xp is not np:
            raise TraceError(f"draws by random.{name} in a way that cannot be traced", _TRACEABLE)
        return getattr(np.random.default_rng([self._key, self._step, *self._indices(1)]), name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._any_other(name)
