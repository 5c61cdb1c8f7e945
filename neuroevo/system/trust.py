"""Decides whether to call the code that a saved file names. The file may be a stranger's."""

import functools
import importlib.machinery
import importlib.metadata
import inspect
import re
import sys
from pathlib import Path
from typing import Any, Literal

from neuroevo.errors import UserError
from neuroevo.system import user_code
from neuroevo.system.console import printable, say
from neuroevo.system.resources import data_folder

Flag = Literal["--env", "--policy", "--algo"]

# An installed package is for the purpose if it depends on one of these.
_FOUNDATIONS = {
    "--env": {"gymnasium", "gym", "mujoco", "neuroevo"},
    "--policy": {"torch", "neuroevo"},
    "--algo": {"neuroevo"},
}
# What the classes for each purpose have. Of the foundations themselves, only those are called.
_METHODS = {"--env": ("reset", "step"), "--policy": ("forward",), "--algo": ("ask", "tell")}
_CLASSES_ONLY = ("gymnasium", "gym", "mujoco", "neuroevo", "torch")


def _is_user_file(file: str | None) -> bool:
    if file is None:
        return False
    shipped = (data_folder("envs").resolve(), data_folder("examples").resolve())
    is_example = any(map(Path(file).resolve().is_relative_to, shipped))
    return is_example or user_code.is_user_code(Path(file))


def _builds_on(package: str, foundations: set[str]) -> bool:
    for distribution in importlib.metadata.packages_distributions().get(package, ()):
        for requirement in importlib.metadata.requires(distribution) or ():
            name = re.split(r"[^\w.-]", requirement)[0].lower()
            if name in foundations and "extra" not in requirement:
                return True
    return False


def _may_import(source: str, flag: Flag) -> bool:
    """Whether a module is trusted, without running it. A missing one passes, to fail later."""
    if source.endswith(".py"):
        return _is_user_file(str(Path(source).expanduser()))
    package = source.partition(".")[0]
    if package in sys.stdlib_module_names or source.endswith(".__main__"):
        return False
    if package in _CLASSES_ONLY:
        return True
    spec = importlib.machinery.PathFinder.find_spec(package, [*sys.path, str(Path.cwd())])
    if spec is None:  # or it is an editable install, and so the user's own
        return True
    place = spec.origin or next(iter(spec.submodule_search_locations or ()), None)
    return _is_user_file(place) or _builds_on(package, _FOUNDATIONS[flag])


def _may_call(target: Any, flag: Flag) -> bool:
    """Whether a callable is trusted, by where it is defined, since a module holds its imports."""
    if inspect.isclass(target):
        is_task = flag == "--env" and hasattr(target, "reward") and hasattr(target, "observe")
        if is_task or all(hasattr(target, name) for name in _METHODS[flag]):
            return True
    while isinstance(target, functools.partial):
        target = target.func
    module_name = str(getattr(target, "__module__", None))
    if _is_user_file(getattr(sys.modules.get(module_name), "__file__", None)):
        return True
    package = module_name.partition(".")[0]
    return package not in _CLASSES_ONLY and _builds_on(package, _FOUNDATIONS[flag])


def require_trusted(reference: str, flag: Flag) -> None:
    """Refuses MODULE:NAME unless it is the user's own, or of a package for the flag's purpose."""
    source, _, name = reference.rpartition(":")
    if not source or source == user_code.UNNAMED:
        return
    if _may_import(source, flag):
        say(printable(f"calling {reference}, which the saved file names"))
        target = getattr(user_code.import_module(source, flag), name, None)
        if not callable(target) or _may_call(target, flag):
            return
    raise UserError(
        printable(
            f"the saved file asks to call {reference}, which is neither your own code nor of a "
            f"package for that purpose; if you trust it, name it yourself with {flag}"
        )
    )
