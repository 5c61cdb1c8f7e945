"""Starts the helper processes of a run, and sends them the user's objects.

They start afresh and get those by cloudpickle. Unlike multiprocessing's spawn, that does not run
the user's script again, so it works from notebooks and from scripts without a main guard.
"""

import contextlib
import dataclasses
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from neuroevo.errors import UserError
from neuroevo.system import user_code


def start_python(module: str, environment: dict[str, str]) -> Any:
    """Runs the module's main() in a new process, with pipes for its standard input and output.

    The process is in a session of its own, so Ctrl-C reaches only the parent.
    """
    program = f"import sys; sys.path.insert(0, sys.argv[1]); from {module} import main; main()"
    import_root = Path(__file__).parents[2]  # the folder that holds this package
    return subprocess.Popen(
        [sys.executable, "-P", "-c", program, str(import_root)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | environment,
        start_new_session=True,
    )


def portable_spec(spec: EnvSpec) -> EnvSpec:
    """The spec in a form that another process can use.

    That process lacks the user's __main__, so an entry point there travels as the class itself.
    """
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def _pickled_user_specs() -> list[bytes]:
    """Each registered env that is not Gymnasium's own, unless it cannot be pickled."""
    specs = []
    for spec in gym.registry.values():
        # An entry point is either a callable or the text "module:name".
        origin = str(getattr(spec.entry_point, "__module__", spec.entry_point))
        if not origin.startswith("gymnasium."):
            with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
                specs.append(cloudpickle.dumps(portable_spec(spec)))
    return specs


@dataclass(frozen=True)
class Parcel:
    """An object, with what another process needs to make sense of it."""

    content: bytes
    search_path: list[str]
    files: list[str]  # the user's Python files that were imported by path
    specs: list[bytes]  # the user's own Gymnasium envs

    @classmethod
    def of(cls, value: Any) -> "Parcel":
        specs = _pickled_user_specs()
        try:
            content = cloudpickle.dumps(value)
        except (pickle.PicklingError, TypeError) as error:
            raise UserError(
                f"the env's factory or the module cannot be sent to other processes: {error}"
            ) from None
        return cls(content, sys.path, user_code.imported_files, specs)

    def open(self) -> Any:
        """Takes on the sender's search path, files and envs, and returns the object.

        A file or an env that cannot be loaded is skipped. If it is needed, its use will fail.
        """
        sys.path[:] = self.search_path
        for file in self.files:
            with contextlib.suppress(UserError):
                user_code.import_module(file)
        for content in self.specs:
            with contextlib.suppress(ImportError, AttributeError):
                spec = pickle.loads(content)
                gym.registry.setdefault(spec.id, spec)
        return pickle.loads(self.content)
