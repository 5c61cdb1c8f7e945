"""Finds the variables that a task's methods can reach: attributes, globals and closures."""

import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from neuroevo.system.digests import assigned_cells, global_names
from neuroevo.system.user_code import is_user_code
from neuroevo.tasks.equations.numpy_task import NumpyTask

# Where a decorator, a bound method or a partial keeps the function behind it.
_WRAPPED = ("__func__", "__self__", "__wrapped__", "fget", "func")
_LONGEST = 100  # of a list or a dict that is searched for functions and objects


class Variable(NamedTuple):
    name: str  # about as the task's code spells it; empty for an array in a list or a dict
    value: Any
    assign: Callable[[Any], None]


def _in_namespace(namespace: dict[str, Any], names: Any, prefix: str = "") -> Iterator[Variable]:
    for name in sorted(namespace.keys() & names):
        if not name.startswith("__"):
            assign = functools.partial(namespace.__setitem__, name)
            yield Variable(prefix + name, namespace[name], assign)


class _Search:
    """The task's own code is that in the user's files, and in the modules of its classes."""

    def __init__(self, task: NumpyTask) -> None:
        self.task = task
        self.modules = {each.__module__ for each in type(task).__mro__ if each is not object}

    def is_own(self, definition: Any) -> bool:
        file = getattr(inspect.getmodule(definition), "__file__", None)
        if inspect.isfunction(definition):
            file = definition.__code__.co_filename
        is_beside_task = getattr(definition, "__module__", None) in self.modules
        return is_beside_task or bool(file and is_user_code(Path(file)))

    def of_function(self, function: FunctionType) -> Iterator[Variable]:
        names = set(global_names(function.__code__))
        found = list(_in_namespace(function.__globals__, names))
        for name, cell in assigned_cells(function):
            assign = functools.partial(setattr, cell, "cell_contents")
            found.append(Variable(name, cell.cell_contents, assign))
        for variable in found:
            yield variable
            if isinstance(variable.value, ModuleType) and self.is_own(variable.value):
                yield from _in_namespace(vars(variable.value), names, f"{variable.name}.")

    def held_by(self, item: Any) -> Iterator[Variable]:
        if inspect.isfunction(item):
            yield from self.of_function(item) if self.is_own(item) else ()
        elif inspect.isclass(item):
            for name, value in vars(item).items() if self.is_own(item) else ():
                if inspect.isfunction(value) or not name.startswith(("__", "_abc_")):
                    assign = functools.partial(setattr, item, name)
                    yield Variable(f"{item.__name__}.{name}", value, assign)
        elif type(item) in (list, dict) and len(item) <= _LONGEST:
            for key, value in item.items() if isinstance(item, dict) else enumerate(item):
                if isinstance(value, np.ndarray):
                    yield Variable("", value, functools.partial(item.__setitem__, key))
        elif isinstance(item, SimpleNamespace) or (
            hasattr(item, "__dict__") and self.is_own(type(item))
        ):
            owner = "self" if item is self.task else type(item).__name__
            yield from _in_namespace(vars(item), vars(item), f"{owner}.")


def _behind(item: Any) -> list[Any]:
    """Returns what an object leads to, other than through a variable."""
    if isinstance(item, list | tuple | dict):
        parts = list(item.values() if isinstance(item, dict) else item)
        return [type(item), *parts[:_LONGEST]]
    if inspect.isclass(item):
        return list(item.__bases__)
    wrapped = [name for name in _WRAPPED if inspect.getattr_static(item, name, None) is not None]
    return [type(item), *(getattr(item, name) for name in wrapped)]


def variables_of(task: NumpyTask) -> list[Variable]:
    search = _Search(task)
    variables: list[Variable] = []
    visited: dict[int, Any] = {}  # it keeps each, so that no other takes on its id
    waiting: list[Any] = [task]
    while waiting:
        item = waiting.pop()
        if id(item) not in visited:
            visited[id(item)] = item
            held = list(search.held_by(item))
            variables += held
            waiting += [*(each.value for each in held), *_behind(item)]
    return variables
