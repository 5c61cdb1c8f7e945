"""Imports the envs, networks and algorithms that a user names as MODULE:NAME or FILE.py:NAME."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from neuroevo.errors import UserError, unknown
from neuroevo.system.resources import shipped_file

UNNAMED = "<python>"  # stands in for an object that only the program that made it can supply

_importing: ContextVar[str | None] = ContextVar("importing", default=None)
# Files and modules. Workers import these too, for the classes in them and for what they change.
imported_files: list[str] = []
_imported_contents: dict[Path, bytes] = {}


def short_name(reference: str) -> str:
    """Returns the NAME of MODULE:NAME, which stays the same when its file or module moves."""
    return reference.rpartition(":")[2]


def names_a_file(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def is_user_code(file: Path) -> bool:
    """Whether this source file is neither Python's, nor neuroevo's, nor an installed package's."""
    file = file.resolve()
    others = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1])
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return not is_installed and not any(map(file.is_relative_to, others))


def absolute_reference(reference: str) -> str:
    """Rewrites a reference so that it can be followed from any folder."""
    if not names_a_file(reference):
        return reference
    path, _, name = reference.rpartition(":")
    return f"{shipped_file(Path(path).expanduser()).resolve()}:{name}"


def reference_to(factory: Any) -> str:
    """Returns a name that finds a top-level function or class again, or else UNNAMED."""
    module = inspect.getmodule(factory)
    name = getattr(factory, "__name__", "")
    if module is None or getattr(module, name, None) is not factory:
        return UNNAMED
    file = getattr(module, "__file__", None) or ""
    if not file.endswith(".py"):
        return UNNAMED
    if "." in module.__name__:
        return f"{module.__name__}:{name}"
    return absolute_reference(f"{file}:{name}")


def name_of_algorithm(algo: Any) -> str | None:
    if algo is None or isinstance(algo, str):
        return algo
    if not callable(algo):
        raise UserError(
            "algo must be an algorithm's name or its class, "
            f"not an instance of {type(algo).__name__}"
        )
    reference = reference_to(algo)
    if reference == UNNAMED:
        return f"{reference}:{getattr(algo, '__name__', 'algorithm')}"
    return reference


def refuse_while_importing() -> None:
    path = _importing.get()
    if path:
        raise UserError(
            f'{path} starts a run when it is imported; put that under `if __name__ == "__main__":`'
        )


def import_module(name: str, flag: str = "--env") -> ModuleType:
    """Imports a module, also from the working folder, or a file. `flag` is how users name it."""
    if not name or (name.startswith(".") and not name.endswith(".py")) or "\0" in name:
        raise UserError(f"{name!r} is no module or .py file; give one with {flag}")
    token = _importing.set(name)
    try:
        if name.endswith(".py"):
            return _import_file(Path(name).expanduser().resolve(), flag)
        here = str(Path.cwd())
        if here not in sys.path:
            sys.path.append(here)
        module = importlib.import_module(name)
        if name not in imported_files:
            imported_files.append(name)
        return module
    except ImportError as error:
        raise UserError(
            f"cannot import {name}: {error}; run from its folder or add that to PYTHONPATH"
        ) from None
    except SyntaxError as error:
        raise UserError(f"cannot import {name}: {error}") from None
    finally:
        _importing.reset(token)


def _import_file(path: Path, flag: str) -> ModuleType:
    name = f"{path.stem.replace('.', '_')}_{hashlib.sha256(str(path).encode()).hexdigest()[:8]}"
    # A notebook or a sweep outlives an edit, and its next run must not take the old code.
    is_edited = path.is_file() and path.read_bytes() != _imported_contents.get(path)
    if name in sys.modules and not is_edited:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None:
        raise UserError(f"there is no file {path}; if it has moved, name it again with {flag}")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    _imported_contents[path] = path.read_bytes()
    try:
        # Not through the bytecode cache, which misses an edit that keeps the size and the second.
        exec(compile(_imported_contents[path], path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    if str(path) not in imported_files:
        imported_files.append(str(path))
    return module


def find_factory(reference: str, flag: str = "--env") -> Callable[..., Any]:
    source, _, name = reference.rpartition(":")
    module = import_module(source, flag)
    factory = getattr(module, name, None)
    if not callable(factory):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise unknown(f"function or class in {source}:", name, public)
    return factory


def call_factory(reference: str, *arguments: Any, **keywords: Any) -> Any:
    return find_factory(reference)(*arguments, **keywords)


def required_parameters(function: Callable[..., Any]) -> list[str]:
    return [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
