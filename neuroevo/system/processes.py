"""Starts the helper processes of a run, talks to them, and ends them."""

import contextlib
import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing import connection
from pathlib import Path
from typing import Any

from neuroevo.system import resources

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


class Child:
    """A new process that runs a module's `main(parent)`, with a pipe each way for pickled messages.

    It leads a session of its own, or on Windows a process group, so Ctrl-C reaches only the parent.
    What it prints goes to stderr.
    """

    def __init__(self, module: str, environment: Mapping[str, str] | None = None) -> None:
        its_inbox, self._outbox = multiprocessing.Pipe(duplex=False)
        self._inbox, its_outbox = multiprocessing.Pipe(duplex=False)
        handles = [its_inbox.fileno(), its_outbox.fileno()]
        program = (
            f"import sys; sys.path.insert(0, sys.argv[1]); from {__name__} import Parent; "
            f"parent = Parent(*{handles}); from {module} import main; main(parent)"
        )
        import_root = Path(__file__).parents[2]  # the folder that holds this package
        with its_inbox, its_outbox:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", program, str(import_root)],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **(environment or {})},
                **_inheriting(handles),
            )

    def send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # the lack of a reply will tell
            self._outbox.send(message)

    def receive(self) -> Any:
        """Waits for a message. Raises EOFError if the process has ended."""
        try:
            return self._inbox.recv()
        except OSError:  # in the middle of a message
            raise EOFError from None

    def dismiss(self) -> None:
        """Closes its pipe, which tells it to leave."""
        self._outbox.close()


def _inheriting(handles: list[int]) -> dict[str, Any]:
    """Returns the options of Popen that detach a child, and hand it these pipes."""
    if not resources.ON_WINDOWS:
        return {"start_new_session": True, "pass_fds": handles}
    for handle in handles:
        os.set_handle_inheritable(handle, True)  # type: ignore[attr-defined]
    startup = subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})  # type: ignore[attr-defined]
    return {"creationflags": _CREATE_NEW_PROCESS_GROUP, "startupinfo": startup}


class Parent:
    """The other end of a `Child`'s pipes. The pipe from the parent closes however that ends."""

    def __init__(self, inbox: int, outbox: int) -> None:
        pipe: Any = getattr(connection, "PipeConnection", connection.Connection)
        self._inbox = pipe(inbox, writable=False)
        self._outbox = pipe(outbox, readable=False)
        self._messages: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        if not resources.ON_WINDOWS:  # a program that an env starts must not hold them open
            os.set_inheritable(inbox, False)
            os.set_inheritable(outbox, False)
        os.dup2(2, 1)

    def listen(self, on_close: Callable[[], None]) -> None:
        """Starts a thread that receives the messages, and calls `on_close` after the last."""

        def receive_all() -> None:
            with contextlib.suppress(EOFError, OSError):
                while True:
                    self._messages.put(self._inbox.recv_bytes())
            self._messages.put(None)
            on_close()

        threading.Thread(target=receive_all, daemon=True).start()

    def receive(self) -> Any:
        """Waits for the next message. Returns None once the parent has gone."""
        message = self._messages.get()
        return message and pickle.loads(message)

    def send(self, message: Any) -> None:
        sys.stdout.flush()
        with contextlib.suppress(BrokenPipeError):
            self._outbox.send(message)


def terminate_main_thread() -> None:
    """Has the main thread run its handler of SIGTERM."""
    if resources.ON_WINDOWS:  # where os.kill would end the process without running a handler
        signal.raise_signal(signal.SIGTERM)
    else:  # this also interrupts a system call
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def end_children(children: Sequence[Child], seconds: float = CLOSE_SECONDS) -> None:
    """Dismisses child processes, and waits up to `seconds` for them to leave.

    Then it kills what is left in their sessions, such as a simulator that an env started.
    """
    killers = [prepare_to_kill_session(child.process.pid) for child in children]
    for child in children:
        child.dismiss()
    deadline = time.monotonic() + seconds
    try:
        for child in children:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0.0, deadline - time.monotonic()))
    finally:  # a second Ctrl-C cuts the wait short
        for child, kill_session in zip(children, killers, strict=True):
            kill_session()
            child.process.kill()
            child.process.wait()


def prepare_to_kill_session(leader: int) -> Callable[[], None]:
    """Returns a call that kills the process of a `Child`, and all that it has started.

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
