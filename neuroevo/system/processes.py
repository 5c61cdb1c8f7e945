"""Starts the helper processes of a run, and sends them the user's objects.

They start afresh and get those by cloudpickle. Unlike multiprocessing's spawn, that does not run
the user's script again, so it works from notebooks and from scripts without a main guard.
"""

import contextlib
import dataclasses
import os
import pickle
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from neuroevo.errors import UserError
from neuroevo.system import user_code

CLOSE_SECONDS = 10  # that a helper process has to close its env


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


def end_processes(processes: Sequence[Any]) -> None:
    """Closes their standard input, which tells them to leave, and waits up to CLOSE_SECONDS.

    Then it kills what is left in their sessions, such as a simulator that an env started.
    """
    for process in processes:
        with contextlib.suppress(OSError):
            process.stdin.close()
    deadline = time.monotonic() + CLOSE_SECONDS
    try:
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0.0, deadline - time.monotonic()))
    finally:  # a second Ctrl-C cuts the wait short
        for process in processes:
            kill_session(process.pid)
            process.kill()
            process.wait()


def kill_session(leader: int) -> None:
    """Of a process that `start_python` started."""
    if hasattr(os, "killpg"):
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)


def portable_spec(spec: EnvSpec) -> EnvSpec:
    """The spec in a form that another process can use.

    That process lacks the user's __main__, so an entry point there travels as the class itself.
    """
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        creator: Any = load_env_creator(spec.entry_point)
        return dataclasses.replace(spec, entry_point=creator)
    return spec


def _pickled_specs() -> list[bytes]:
    """Each registered env that can be pickled. A script may have changed Gymnasium's own too."""
    specs = []
    for spec in gym.registry.values():
        with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
            specs.append(cloudpickle.dumps(portable_spec(spec)))
    return specs


@dataclass(frozen=True)
class Parcel:
    """An object, with what another process needs to make sense of it."""

    content: bytes
    search_path: list[str]
    files: list[str]  # the Python files and modules that the user named
    specs: list[bytes]  # Gymnasium's registry

    @classmethod
    def of(cls, value: Any) -> "Parcel":
        specs = _pickled_specs()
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
        # A module that is imported later registers its envs a second time.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        for file in self.files:
            with contextlib.suppress(UserError):
                user_code.import_module(file)
        for content in self.specs:
            with contextlib.suppress(ImportError, AttributeError):
                spec = pickle.loads(content)
                gym.registry[spec.id] = spec
        return pickle.loads(self.content)
