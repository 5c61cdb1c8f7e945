"""The branches for Windows, with that system's behavior imitated."""

import os
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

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


def test_the_main_thread_runs_its_handler(monkeypatch):
    monkeypatch.delattr(os, "kill")  # on Windows it ends the process outright
    listener = threading.Thread(target=processes.terminate_main_thread)
    with pytest.raises(SystemExit, match="143"), holding_signals() as held:
        listener.start()
        listener.join()
        wait_until(lambda: held)


def test_a_child_gets_a_process_group_of_its_own_and_only_its_pipes(monkeypatch):
    inheritable = []
    monkeypatch.setattr(subprocess, "Popen", lambda command, **options: options)
    monkeypatch.setattr(subprocess, "STARTUPINFO", dict, raising=False)
    monkeypatch.setattr(
        os, "set_handle_inheritable", lambda handle, _: inheritable.append(handle), raising=False
    )
    options = processes.Child("helper").process
    assert options["creationflags"] == 0x200 and "start_new_session" not in options
    assert options["startupinfo"] == {"lpAttributeList": {"handle_list": inheritable}}
    assert len(inheritable) == 2


def test_what_a_child_leaves_behind_is_killed():
    program = "import subprocess; subprocess.Popen(['sleep', '20']); print(flush=True); input()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as helper:
        helper.stdout.readline()
        processes.end_children([SimpleNamespace(process=helper, dismiss=helper.stdin.close)])
        is_closed = select.select([helper.stdout], [], [], 10)[0]  # once no process has the pipe
    assert is_closed
