"""A pytest plugin for scripts/gpu_check. It runs one share of the tests and records each at once.

A test is recorded as unfinished until it ends, so the records stay true if the process is killed.
"""

import json
from pathlib import Path

import pytest


class _Recorder:
    def __init__(self, path: Path, share: int, shares: int) -> None:
        self.path = path
        self.share = share
        self.shares = shares

    def _record(self, test: str, status: str, **details: str) -> None:
        with self.path.open("a") as records:
            print(json.dumps({test: {"status": status} | details}), file=records)

    @pytest.hookimpl(trylast=True)  # after -m has had its say
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = items[self.share :: self.shares]
        for item in items:
            self._record(item.nodeid, "unfinished")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """A file of other tests may need a library that this machine lacks."""
        if report.failed:
            cause = report.longreprtext.strip().rpartition("\n")[2].removeprefix("E").strip()
            lacks_a_library = cause.startswith("ModuleNotFoundError") and "neuroevo" not in cause
            self._record(report.nodeid, "skipped" if lacks_a_library else "failed", reason=cause)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._record(report.nodeid, "failed", output=report.longreprtext[-2000:])
        elif report.skipped or report.when == "call":
            self._record(report.nodeid, report.outcome)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--records", type=Path)
    parser.addoption("--share", type=int, default=0)
    parser.addoption("--shares", type=int, default=1)


def pytest_configure(config: pytest.Config) -> None:
    options = config.option
    config.pluginmanager.register(_Recorder(options.records, options.share, options.shares))
