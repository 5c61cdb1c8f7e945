"""Imports the envs and networks that a user names as MODULE:NAME or FILE.py:NAME."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from neuroevo.errors import UserError, unknown

UNNAMED = "<python>"  # stands in for an object that only the program that made it can supply

_importing: ContextVar[str | None] = ContextVar("importing", default=None)
imported_files: list[str] = []  # workers import these too, so that the classes in them can be found


def names_a_file(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def absolute_reference(reference: str) -> str:
    """The reference as it can be followed from any folder."""
    if not names_a_file(reference):
        return reference
    path, _, name = reference.rpartition(":")
    return f"{Path(path).expanduser().resolve()}:{name}"


def reference_to(factory: Any) -> str:
    """A name that finds a top-level function or class again, or else UNNAMED."""
    module = inspect.getmodule(factory)
    name, file = getattr(factory, "__name__", ""), getattr(module, "__file__", None) or ""
    if not file.endswith(".py") or getattr(module, name, None) is not factory or module is None:
        return UNNAMED
    return (
        f"{module.__name__}:{name}"
        if "." in module.__name__
        else absolute_reference(f"{file}:{name}")
    )


def refuse_while_importing() -> None:
    if path := _importing.get():
        raise UserError(
            f'{path} starts a run when it is imported; put that under `if __name__ == "__main__":`'
        )


def import_module(name: str) -> ModuleType:
    """Imports a module, also from the working folder, or a file."""
    token = _importing.set(name)
    try:
        if name.endswith(".py"):
            return _import_file(Path(name).expanduser().resolve())
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)
        return importlib.import_module(name)
    except ImportError as error:
        raise UserError(
            f"cannot import {name}: {error}; run from its folder or add that to PYTHONPATH"
        ) from None
    except SyntaxError as error:
        raise UserError(f"cannot import {name}: {error}") from None
    finally:
        _importing.reset(token)


def _import_file(path: Path) -> ModuleType:
    name = f"{path.stem.replace('.', '_')}_{hashlib.sha256(str(path).encode()).hexdigest()[:8]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UserError(f"there is no file {path}; if it has moved, name it again with --env")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    imported_files.append(str(path))
    return module


def find_factory(reference: str) -> Callable[..., Any]:
    source, _, name = reference.rpartition(":")
    callables = {
        key: value for key, value in vars(import_module(source)).items() if callable(value)
    }
    if name not in callables:
        raise unknown(
            f"function or class in {source}:", name, [key for key in callables if key[0] != "_"]
        )
    return callables[name]


def call_factory(reference: str, *arguments: Any, **keywords: Any) -> Any:
    return find_factory(reference)(*arguments, **keywords)
