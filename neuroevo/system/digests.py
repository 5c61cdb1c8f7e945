"""Digests of the user's files and code, by which two runs are told apart.

Code in an imported module is known by the syntax tree of its file and of the user's modules that
it imports, so comments and layout do not count. A script or a notebook also holds the calls that
start runs, and those may change freely. So its functions and classes, like any closure, are known
by their own bytecode and by the values that they refer to.
"""

import ast
import hashlib
import inspect
import random
import sys
from collections.abc import Iterable, Iterator, Mapping
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from neuroevo.system.user_code import is_user_code

LARGEST_FILE = 2**28  # bytes; a larger one is known by its size

_SEED_NAMES = ("seed", "seeds", "SEED", "SEEDS")  # runs that differ only by seed are one method
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)

# Each module's digest when it was first seen. A reload gives the module a new spec.
_first_digests: dict[ModuleType, tuple[ModuleSpec | None, str]] = {}


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def file_digest(path: Path) -> str:
    size = path.stat().st_size
    return f"{size} bytes" if size > LARGEST_FILE else bytes_digest(path.read_bytes())


def _source_file(module: ModuleType | None) -> Path | None:
    """Returns the module's file, if that is the user's own."""
    file = vars(module).get("__file__") if module else None
    return Path(file) if file and is_user_code(Path(file)) and Path(file).is_file() else None


def user_modules(roots: Iterable[Any]) -> dict[ModuleType, Path]:
    """Finds the user's modules that define these objects, and those that they import in turn."""
    found: dict[ModuleType, Path] = {}
    waiting = list(roots)
    while waiting:
        item = waiting.pop()
        if inspect.isclass(item) or inspect.isfunction(item):
            item = sys.modules.get(item.__module__)
        if isinstance(item, ModuleType) and item not in found and (file := _source_file(item)):
            found[item] = file
            waiting += vars(item).values()
    return found


def _module_digest(module: ModuleType, file: Path) -> str:
    """Digests a module. One that was edited after its import matches neither version."""
    try:
        current = bytes_digest(ast.dump(ast.parse(file.read_bytes())).encode())
    except (SyntaxError, ValueError):  # a compiled extension, or a file that is being edited
        current = file_digest(file)
    if module not in _first_digests or _first_digests[module][0] is not module.__spec__:
        _first_digests[module] = (module.__spec__, current)
    return _first_digests[module][1] + current


def _is_known_by_value(definition: Any) -> bool:
    """Whether this function or class is the user's, and is in a script or below the top level."""
    if definition.__module__ == "__main__":
        return True
    module = sys.modules.get(definition.__module__)
    if "<" in definition.__qualname__:  # another process gets it by value, without its module
        if inspect.isfunction(definition):
            return is_user_code(Path(definition.__code__.co_filename))
        return module is None or _source_file(module) is not None
    file = _source_file(module)
    # `resume` imports a script by its path, and then it still has its guard.
    return file is not None and b"__main__" in file.read_bytes()


def global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


def assigned_cells(function: FunctionType) -> Iterator[tuple[str, CellType]]:
    """Yields the variables of a function's closure that have a value, with their names."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        if cell != CellType():
            yield name, cell


def _function_parts(function: FunctionType) -> list[Any]:
    names = global_names(function.__code__)
    referred = {name: function.__globals__[name] for name in names if name in function.__globals__}
    referred |= {name: cell.cell_contents for name, cell in assigned_cells(function)}
    referred.pop("__name__", None)
    defaults = [function.__defaults__, function.__kwdefaults__]
    return [function.__code__, *defaults, dict(sorted(referred.items()))]


def _class_parts(cls: type) -> list[Any]:
    members = {
        name: member
        for name, member in sorted(vars(cls).items())
        if inspect.isfunction(member) or not name.startswith(("__", "_abc_"))
    }
    return [cls.__name__, cls.__bases__, members]


class ObjectDigest:
    """A digest, in `text`, of an object, the values that it holds and the user's code behind it.

    Without `with_tensors`, a tensor is known by its shape alone.
    """

    def __init__(self, root: Any, with_tensors: bool = True) -> None:
        self.with_tensors = with_tensors
        self.hash = hashlib.sha256()
        self.modules: set[ModuleType | None] = set()  # whose definitions are known by name
        self.has_user_code = False  # whether the object leads to any code of the user's
        # By id: the order of each visit, and the object, so that no other takes on its id.
        self.visited: dict[int, tuple[int, Any]] = {}
        self._visit(root)
        modules = user_modules(self.modules)
        files = sorted(_module_digest(module, file) for module, file in modules.items())
        self.text = bytes_digest(repr([self.hash.hexdigest(), files]).encode())
        self.has_user_code |= bool(modules)

    def _visit(self, root: Any) -> None:
        """Hashes everything that `root` refers to, in an order that any process repeats."""
        waiting = [root]
        while waiting:
            item = waiting.pop()
            if isinstance(item, str | bytes | int | float | complex | None):
                self.hash.update(f"{item!r},".encode())
            elif isinstance(item, tuple | frozenset | CodeType):  # Python may share equal ones
                waiting += self._parts(item)
            elif id(item) in self.visited:
                waiting.append(f"visit {self.visited[id(item)][0]}")
            else:
                self.visited[id(item)] = (len(self.visited), item)
                waiting += self._parts(item)

    def _parts(self, item: Any) -> Iterable[Any]:
        if isinstance(item, ModuleType):
            self.modules.add(item)
            return [] if _source_file(item) else [item.__name__]
        if inspect.isfunction(item) or inspect.isclass(item):
            return self._definition_parts(item)
        if isinstance(item, CodeType):
            return [item.co_code, item.co_consts, item.co_names]
        if isinstance(item, Mapping):
            return [pair for pair in item.items() if pair[0] not in _SEED_NAMES]
        if isinstance(item, list | tuple):
            return [*item, len(item)]
        if isinstance(item, set | frozenset):
            return sorted(item, key=repr)
        if isinstance(item, property):
            return [item.fget, item.fset]
        if isinstance(item, staticmethod | classmethod):
            return [item.__func__]
        if isinstance(item, _GENERATORS):
            return []
        torch = sys.modules.get("torch")
        if torch and isinstance(item, torch.Tensor):
            values = item.detach().cpu().double().numpy() if self.with_tensors else None
            return [tuple(item.shape), item.requires_grad, values]
        if isinstance(item, np.ndarray) and not item.dtype.hasobject:
            return [item.shape, item.dtype.str, bytes_digest(item.tobytes())]
        return self._instance_parts(item)

    def _definition_parts(self, definition: Any) -> list[Any]:
        if _is_known_by_value(definition):
            self.has_user_code = True
            is_class = inspect.isclass(definition)
            return _class_parts(definition) if is_class else _function_parts(definition)
        self.modules.add(sys.modules.get(definition.__module__))
        return [definition.__qualname__, getattr(definition, "__wrapped__", None)]

    def _instance_parts(self, item: Any) -> list[Any]:
        """Returns what pickle would save of an instance, or else its class."""
        try:
            reduced = item.__reduce_ex__(4)
        except Exception:  # a lock, an open file, or whatever a library raises
            return [type(item)]
        if isinstance(reduced, str):  # pickle would save a name, as of a cached function
            return [reduced, getattr(item, "__wrapped__", None)]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]
