"""Starts the helper processes of a run, and sends them the user's objects.

They start afresh and get those by cloudpickle. Unlike multiprocessing's spawn, that does not run the user's script
again, so it works from notebooks and from scripts without a main guard.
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
    """Runs the module's main(), with pipes for its standard input and output. Ctrl-C is the parent's to handle."""
    program = f"import sys; sys.path.insert(0, sys.argv[1]); from {module} import main; main()"
    command = [sys.executable, "-P", "-c", program, str(Path(__file__).parents[2])]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, env=os.environ | environment, start_new_session=True, **pipes)


def portable_spec(spec: EnvSpec) -> EnvSpec:
    """Another process has no __main__ of the user's, so an entry point there must travel as the class itself."""
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


@dataclass(frozen=True)
class Parcel:
    """An object, with what another process needs to make sense of it."""

    content: bytes
    search_path: list[str]
    files: list[str]
    specs: list[bytes]  # the user's own Gymnasium envs

    @classmethod
    def of(cls, value: Any) -> "Parcel":
        specs = []
        for spec in gym.registry.values():
            if not str(getattr(spec.entry_point, "__module__", spec.entry_point)).startswith(
                "gymnasium."
            ):
                with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
                    specs.append(cloudpickle.dumps(portable_spec(spec)))
        try:
            return cls(cloudpickle.dumps(value), sys.path, user_code.imported_files, specs)
        except (pickle.PicklingError, TypeError) as error:
            raise UserError(
                f"the env's factory or the module cannot be sent to other processes: {error}"
            ) from None

    def open(self) -> Any:
        """Files and envs that cannot be had are passed over; if one is needed, its use says so."""
        sys.path[:] = self.search_path
        for file in self.files:
            with contextlib.suppress(UserError):
                user_code.import_module(file)
        for content in self.specs:
            with contextlib.suppress(ImportError, AttributeError):
                spec = pickle.loads(content)
                gym.registry.setdefault(spec.id, spec)
        return pickle.loads(self.content)
