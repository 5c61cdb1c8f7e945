"""The dashboards. Each is a file here and a row in settings/registry.py."""

from pathlib import Path
from typing import Protocol

from neuroevo.runs.metrics import Row
from neuroevo.runs.policies import RecordedPolicy
from neuroevo.runs.summary import Summary
from neuroevo.settings.config import Config


class Logger(Protocol):
    # The generation up to which the dashboard has its rows. The recorder sends the later ones.
    kept: int

    def __init__(self, folder: Path, config: Config, generation: int) -> None:
        """Opens the dashboard. `generation` is the one that the run resumes after, or 0."""

    def log(self, row: Row) -> None: ...

    def log_policy(self, policy: RecordedPolicy, row: Row) -> None:
        """Takes the best policy, at the end of the run."""

    def log_summary(self, summary: Summary) -> None: ...

    def log_picture(self, name: str, png: bytes, row: Row) -> None: ...

    def log_clip(self, gif: Path, row: Row) -> None: ...

    def close(self, finished: bool) -> None:
        """Closes the dashboard. A run that failed or was interrupted has not `finished`."""
