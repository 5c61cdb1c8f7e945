"""The branches for Windows, with that system's behavior imitated."""

import io
import os
import pickle
import queue
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from neuroevo.system import files, processes, resources
from neuroevo.system.signals import holding_signals
from support.helpers import wait_until


@pytest.fixture(autouse=True)
def on_windows(monkeypatch):
    monkeypatch.setattr(resources, "ON_WINDOWS", True)
    monkeypatch.delattr(os, "killpg")
    monkeypatch.delattr(signal, "pthread_kill")


def test_a_file_is_replaced_once_its_reader_has_closed_it(monkeypatch):
    replace = Path.replace
    refusals = 2

    def refusing(source, target):
        nonlocal refusals
        refusals -= 1
        if refusals >= 0:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refusing)
    files.write_atomically(Path("best"), b"first")
    refusals = 10**9
    monkeypatch.setattr(files, "READER_PATIENCE", 0.05)
    with pytest.raises(OSError, match="cannot write best"):
        files.write_atomically(Path("best"), b"second")
    assert [path.read_bytes() for path in Path().iterdir()] == [b"first"]


def test_a_closed_pipe_runs_the_main_threads_handler(monkeypatch):
    monkeypatch.delattr(os, "kill")  # on Windows it ends the process outright
    inbox = queue.SimpleQueue()
    pipe = io.BytesIO(pickle.dumps("job"))
    listener = threading.Thread(target=processes.receive_until_closed, args=(pipe, inbox))
    with pytest.raises(SystemExit, match="143"), holding_signals() as held:
        listener.start()
        listener.join()
        wait_until(lambda: held)
    assert [inbox.get(), inbox.get()] == ["job", None]


def test_a_helper_process_gets_a_process_group_of_its_own(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda command, **options: options)
    options = processes.start_python("helper", {})
    assert options["creationflags"] == 0x200 and not options["start_new_session"]


def test_what_a_helper_process_leaves_behind_is_killed():
    program = "import subprocess; subprocess.Popen(['sleep', '20']); print(flush=True); input()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as helper:
        helper.stdout.readline()
        processes.end_processes([helper])
        is_closed = select.select([helper.stdout], [], [], 10)[0]  # once no process has the pipe
    assert is_closed
