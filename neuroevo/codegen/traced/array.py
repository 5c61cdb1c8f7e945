"""The array that a task's code gets in place of an ndarray while it is traced."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from neuroevo.codegen.graph import current_graph
from neuroevo.codegen.symbols import Symbol, Value, is_truth
from neuroevo.codegen.traced import functions, ufuncs
from neuroevo.codegen.traced.errors import BRANCH, CONVERSION, HANDING, INDEXING, LISTED, TraceError
from neuroevo.codegen.traced.functions import cast, has_symbols, objects
from neuroevo.errors import UserError

# An ndarray's methods that are NumPy's functions of the same name.
_METHODS = {
    *("sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all"),
    *("cumsum", "cumprod", "clip", "round", "dot", "trace", "take", "diagonal"),
    *("copy", "ravel", "squeeze", "swapaxes", "repeat"),
}
_ALIASING = (np.asarray, np.asanyarray, np.ascontiguousarray)


def _mapped(function: Callable[["Traced"], Any], value: Any) -> Any:
    """Applies a function to each Traced in nested lists, tuples and dicts."""
    if isinstance(value, Traced):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)(_mapped(function, each) for each in value)
    if type(value) is dict:
        return {name: _mapped(function, each) for name, each in value.items()}
    return value


def _as_objects(value: Any) -> Any:
    def unwrap(array: Traced) -> Any:
        if array.dtype == int:
            return np.asarray(array)
        return array.values if array.ndim else array.values[()]

    return _mapped(unwrap, value)


def _as_known(value: Any) -> Any:
    return _mapped(np.asarray, value)


def symbols_of(value: Any) -> np.ndarray:
    """Returns what a task's code gave as an object array of symbols and numbers."""
    return objects(_as_objects(value))


def traced(value: Any) -> Any:
    """Wraps a symbol, or an array that holds or may later be assigned symbols.

    Known scalars and arrays of integers stay NumPy's own, since they may serve as indices.
    """
    if type(value) in (list, tuple):
        return type(value)(map(traced, value))
    if isinstance(value, Symbol):
        return Traced(objects(value))
    if type(value) is not np.ndarray or value.dtype.kind not in "Ofb":
        return value
    if not value.ndim and not has_symbols(value):
        return np.asarray(value[()])[()]
    return Traced(objects(value))


@np.errstate(all="ignore")
def call(function: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    """Calls one of NumPy's functions on operands that may be traced."""
    if function in _ALIASING and _is_already(*operands, **options):
        return operands[0]
    arguments, keywords = _as_objects(operands), _as_objects(options)
    if function in functions.REARRANGING and "dtype" not in options:
        return traced(function(*arguments, **keywords))
    out = options.get("out")
    keywords.pop("out", None)
    if has_symbols([arguments, *keywords.values()]):
        if current_graph(None) is None:  # so the symbols are left from an earlier trace
            raise UserError(
                "the task keeps a value from one step to the next outside its state; "
                "return it from start and next_state"
            )
        dtype = keywords.pop("dtype", None)
        if function in (np.array, *_ALIASING) and len(arguments) == 2:
            *arguments, dtype = arguments
        result = _definition(function)(*arguments, **keywords)
        result = traced(objects(result) if dtype is None else cast(result, dtype))
    else:
        known = {name: each for name, each in _as_known(options).items() if name != "out"}
        result = traced(function(*_as_known(operands), **known))
    return result if out is None else _written(out, result)


def _is_mask(index: Any) -> bool:
    return getattr(index, "dtype", None) == np.dtype(bool)


def _is_already(value: Any, dtype: Any = None, **options: Any) -> bool:
    """Whether np.asarray would return this very array, which may then be changed in place."""
    return isinstance(value, Traced) and (dtype is None or np.dtype(dtype) == value.dtype)


def _definition(function: Callable[..., Any]) -> Callable[..., Any]:
    if function in functions.REARRANGING:
        return function
    if function in functions.FUNCTIONS:
        return functions.FUNCTIONS[function]
    if isinstance(function, np.ufunc):
        return lambda *operands: ufuncs.over_objects(function)(*map(objects, operands))
    ufunc = getattr(function, "__self__", None)
    if isinstance(ufunc, np.ufunc):  # as in np.add.reduce
        return getattr(ufuncs.over_objects(ufunc), function.__name__)
    raise TraceError(f"calls np.{function.__name__}, which cannot be traced", LISTED)


def _written(out: Any, result: Any) -> Any:
    """Ends `x += y`. A scalar cannot change, so it is replaced."""
    (out,) = out if isinstance(out, tuple) else (out,)
    if not out.ndim:
        return result
    if not isinstance(out, Traced) and has_symbols(_as_objects(result)):
        raise TraceError("changes a constant array in place", "make a copy with np.array first")
    out[...] = result
    return out


class Traced(NDArrayOperatorsMixin):
    """Numbers or truth values, some of which are known only at run time.

    Without axes it stands for a NumPy scalar. While all of it is known, any library may read it.
    """

    def __init__(self, values: np.ndarray, is_whole: bool = False) -> None:
        """Only a known table `is_whole`, so that a value that varies can index it."""
        kinds = set(map(is_truth, values.flat))
        self.values = cast(values, float) if len(kinds) > 1 else values  # which may be a view
        self.dtype = np.dtype(int if is_whole else bool if kinds == {True} else float)
        self.shape = values.shape
        self.ndim = values.ndim
        self.size = values.size

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc is np.divmod:
            return np.floor_divide(*operands), np.remainder(*operands)
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return call(function, *operands, **options)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return call(function, *operands, **options)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return functools.partial(getattr(np, name), self)
        if name.startswith("_") or has_symbols(vars(self)["values"]):
            raise AttributeError(f"a traced array has no {name}")
        return getattr(np.asarray(self), name)

    # Elements

    def __getitem__(self, index: Any) -> Any:
        if has_symbols(_as_objects(index)):
            return self._picked(list(index) if isinstance(index, tuple) else [index])
        if self.dtype == int:
            return np.asarray(self)[_as_known(index)]
        return traced(objects(self.values[_as_known(index)]))

    def _picked(self, parts: list[Any]) -> Any:
        """Indexes the first axes by whole numbers that vary. Known indices may follow those."""
        known: list[Any] = []
        while isinstance(parts[-1], slice | int):
            known.insert(0, parts.pop())
        if not all(
            isinstance(each, Traced | int | np.integer | np.ndarray) and not _is_mask(each)
            for each in parts
        ):
            raise TraceError(
                "picks elements by values that differ between worlds",
                "write np.where(mask, a, b), or index the first axes by whole numbers",
            )
        flat = 0
        for length, part in zip(self.shape, parts, strict=False):
            flat = flat * length + call(np.where, part < 0, part + length, part)
        table = self.values[(*[slice(None)] * len(parts), *known)]
        rows = table.reshape(-1, *table.shape[len(parts) :])
        return traced(functions.take(rows, symbols_of(flat), axis=0))

    def __setitem__(self, index: Any, value: Any) -> None:
        values = cast(symbols_of(value), self.dtype)
        if not has_symbols(_as_objects(index)):
            self.values[_as_known(index)] = values if values.ndim else values[()]
        elif _is_mask(index):
            mask = symbols_of(index)[(..., *[None] * (self.ndim - index.ndim))]
            self.values[...] = functions.where(mask, values, self.values)
        else:
            values = np.broadcast_to(values, (*index.shape, *self.shape[1:]))
            for place in np.ndindex(index.shape):
                self[np.arange(len(self)) == index[place] % len(self)] = values[place]

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return traced(self.values.reshape(*shape, **options))

    def transpose(self, *axes: Any) -> Any:
        return traced(self.values.transpose(*axes))

    T = property(transpose)

    def flatten(self) -> Any:
        return traced(self.values.flatten())

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return call(np.array, self, dtype=dtype)

    def fill(self, value: Any) -> None:
        self[...] = value

    def item(self, index: int = 0) -> Any:
        return self.flatten()[index]

    def tolist(self) -> Any:
        return [each.tolist() for each in self] if self.ndim else self

    def __round__(self, decimals: int = 0) -> Any:
        return call(np.round, self, decimals)

    def __deepcopy__(self, memo: Any = None) -> Any:
        return traced(self.values.copy())

    __copy__ = __deepcopy__

    # What Python and other libraries need to know at once

    def _known(self, cause: str, remedy: str) -> Value:
        if has_symbols(self.values):
            raise TraceError(cause, remedy)
        return self.values.astype(self.dtype)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self._known(HANDING, LISTED), dtype)

    def __bool__(self) -> bool:
        return bool(self._known(BRANCH, "write np.where(condition, a, b)"))

    def __float__(self) -> float:
        return float(self._known(CONVERSION, "use NumPy's functions on it, as in np.sin(x)"))

    def __int__(self) -> int:
        return int(float(self))

    def __index__(self) -> int:
        return self._known(INDEXING, "write np.take(table, index), or fix the count").__index__()

    def __format__(self, specification: str) -> str:
        cause = "prints a value that differs between worlds"
        return format(
            self._known(cause, "give it as a measure, or use replay --plot"), specification
        )

    def __str__(self) -> str:
        return format(self)
