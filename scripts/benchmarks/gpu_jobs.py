"""A process of scripts/gpu_check, which reports through a file of JSON lines as it goes."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
Results = dict[str, dict[str, Any]]  # by the name of a row or a test; each has a "status"


class Job:
    """Runs Python with these arguments, and with `--records=FILE`."""

    def __init__(self, arguments: list[str], environment: dict[str, str]) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="gpu_check-")
        self._records = Path(self._folder.name, "records.jsonl")
        self._log = Path(self._folder.name, "log")
        self._records.touch()
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, *arguments, f"--records={self._records}"],
                cwd=ROOT,
                env=os.environ | {"TMPDIR": self._folder.name} | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # so that `close` ends its compilers too
            )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def results(self) -> Results:
        """So far. A later line replaces an earlier one of the same name."""
        *whole_lines, _ = self._records.read_text().split("\n")
        return {name: result for line in whole_lines for name, result in json.loads(line).items()}

    def output(self) -> str:
        """The end of what it has printed."""
        return self._log.read_text(errors="replace")[-4000:]

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._folder.cleanup()
