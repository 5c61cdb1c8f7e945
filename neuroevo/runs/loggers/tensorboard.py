"""Writes TensorBoard events from the training thread, so that a failed write is seen."""

import io
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from neuroevo.runs.formats.config_file import settings_to_save
from neuroevo.runs.metrics import Row
from neuroevo.runs.policies import RecordedPolicy
from neuroevo.runs.summary import Summary as RunSummary
from neuroevo.runs.summary import scalars_of
from neuroevo.settings.config import Config
from neuroevo.settings.fields import value_text
from neuroevo.system.console import printable
from neuroevo.system.files import naming_the_file

BY_ENV_STEPS = "by_env_steps"  # a folder with the same series, whose step is the env step
_OF_ONE_ISLAND = re.compile(r"island\d+/")


class _EventFile:
    def __init__(self, folder: Path, first_step: int) -> None:
        # TensorBoard reads files in the order of their names, and two starts may share a second.
        earlier = len(list(folder.glob("events.out.tfevents.*")))
        self.path = folder / f"events.out.tfevents.{int(time.time())}.{earlier:04}"
        self.file = self.path.open("wb", buffering=0)
        self.writer = RecordWriter(self.file)
        self.write(file_version="brain.Event:2")
        # Makes TensorBoard drop what an earlier attempt logged from this step on.
        self.write(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def write(self, **fields: Any) -> None:
        with naming_the_file(self.path):
            self.writer.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def write_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()]
        self.write(step=step, summary=Summary(value=values))


def _trial_name(folder: Path) -> str:
    """Names the run in the table of hyper-parameters, which averages runs that share a name."""
    is_below = folder.is_relative_to(Path.cwd()) and folder != Path.cwd()
    return printable((folder.relative_to(Path.cwd()) if is_below else folder).as_posix())


class TensorBoardLogger:
    def __init__(self, folder: Path, config: Config, generation: int) -> None:
        self.folder = folder
        self.events = _EventFile(folder, generation)
        self.by_env_steps: _EventFile | None = None  # until the first row gives its first step
        self.kept = generation - 1
        plain = {
            name: value if isinstance(value, int | float | str) else value_text(value)
            for name, value in settings_to_save(config).items()
        }
        self.events.write(step=generation, summary=hparams_pb(plain, _trial_name(folder)))

    def log(self, row: Row) -> None:
        scalars = {name: value for name, value in row.items() if name != "generation"}
        self.events.write_scalars(row["generation"], scalars)

        if self.by_env_steps is None:
            (self.folder / BY_ENV_STEPS).mkdir(exist_ok=True)
            self.by_env_steps = _EventFile(self.folder / BY_ENV_STEPS, row["env_steps"])
        # With tags of their own, or TensorBoard would draw both kinds of step in one chart.
        overall = {
            f"{BY_ENV_STEPS}/{name}": value
            for name, value in scalars.items()
            if name != "env_steps" and not _OF_ONE_ISLAND.match(name)
        }
        self.by_env_steps.write_scalars(row["env_steps"], overall)

    def log_summary(self, summary: RunSummary) -> None:
        self.events.write_scalars(summary["generation"], scalars_of(summary))

    def log_policy(self, policy: RecordedPolicy, row: Row) -> None:
        # Indented, so that Markdown leaves the asterisks alone.
        lines = [f"    {name} = {formula}" for name, formula in policy.named_formulas.items()]
        if lines:
            self.events.write(step=row["generation"], summary=text_pb("formulas", "\n".join(lines)))

    def log_picture(self, name: str, png: bytes, row: Row) -> None:
        from PIL import Image

        width, height = Image.open(io.BytesIO(png)).size
        image = Summary.Image(width=width, height=height, colorspace=3, encoded_image_string=png)
        self.events.write(
            step=row["generation"], summary=Summary(value=[Summary.Value(tag=name, image=image)])
        )

    def log_clip(self, gif: Path, row: Row) -> None:
        self.log_picture("clip", gif.read_bytes(), row)  # TensorBoard takes either format

    def close(self, finished: bool) -> None:
        self.events.file.close()
        if self.by_env_steps:
            self.by_env_steps.file.close()
