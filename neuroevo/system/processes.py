"""Starts the helper processes of a run, and sends them the user's objects.

They start afresh and get those by cloudpickle. Unlike multiprocessing's spawn, that does not run
the user's script again, so it works from notebooks and from scripts without a main guard.
"""

import contextlib
import dataclasses
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from neuroevo.errors import UserError
from neuroevo.system import resources, user_code

CLOSE_SECONDS = 10  # that a helper process has to close its env
_CREATE_NEW_PROCESS_GROUP = 0x200  # subprocess has this name only on Windows


@contextlib.contextmanager
def changed_environment(changes: Mapping[str, str]) -> Iterator[None]:
    """Sets these environment variables for the length of a block."""
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def start_python(module: str, environment: dict[str, str]) -> Any:
    """Runs the module's main() in a new process, with pipes for its standard input and output.

    It leads a session of its own, or on Windows a process group, so Ctrl-C reaches only the parent.
    """
    program = f"import sys; sys.path.insert(0, sys.argv[1]); from {module} import main; main()"
    import_root = Path(__file__).parents[2]  # the folder that holds this package
    return subprocess.Popen(
        [sys.executable, "-P", "-c", program, str(import_root)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | environment,
        start_new_session=not resources.ON_WINDOWS,
        creationflags=_CREATE_NEW_PROCESS_GROUP if resources.ON_WINDOWS else 0,
    )


def take_pipes_to_parent() -> tuple[IO[bytes], IO[bytes]]:
    """Returns the pipes from and to the parent, in a process that `start_python` started.

    Other code can then reach neither: standard input is empty, and what is printed goes to stderr.
    """
    from_parent = os.fdopen(os.dup(0), "rb")
    to_parent = os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return from_parent, to_parent


def receive_until_closed(from_parent: IO[bytes], inbox: "queue.SimpleQueue[Any]") -> None:
    """Puts the parent's messages in `inbox`. It is for a thread beside the main one.

    The pipe closes however the parent ends. Then None follows the messages, and the main thread
    runs its handler of SIGTERM.
    """
    with contextlib.suppress(EOFError, pickle.UnpicklingError, OSError):
        while True:
            inbox.put(pickle.load(from_parent))
    # An idle process may miss the signal: inside a finalizer, or in any wait on Windows.
    inbox.put(None)
    if resources.ON_WINDOWS:  # where os.kill would end the process without running a handler
        signal.raise_signal(signal.SIGTERM)
    else:  # this also interrupts a system call
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def end_processes(processes: Sequence[Any]) -> None:
    """Closes their standard input, which tells them to leave, and waits up to CLOSE_SECONDS.

    Then it kills what is left in their sessions, such as a simulator that an env started.
    """
    killers = [prepare_to_kill_session(process.pid) for process in processes]
    for process in processes:
        with contextlib.suppress(OSError):
            process.stdin.close()
    deadline = time.monotonic() + CLOSE_SECONDS
    try:
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0.0, deadline - time.monotonic()))
    finally:  # a second Ctrl-C cuts the wait short
        for process, kill_session in zip(processes, killers, strict=True):
            kill_session()
            process.kill()
            process.wait()


def prepare_to_kill_session(leader: int) -> Callable[[], None]:
    """Returns a call that kills a process from `start_python`, and all that it has started.

    Windows has no sessions, and cannot list the children of a process that has ended. So there
    the call kills those that exist now.
    """

    def kill_group() -> None:
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)

    if not resources.ON_WINDOWS:
        return kill_group

    import psutil

    members = []
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(leader)
        members = [*process.children(recursive=True), process]

    def kill_members() -> None:
        for member in members:
            with contextlib.suppress(psutil.Error):
                member.kill()

    return kill_members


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
