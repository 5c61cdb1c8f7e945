"""Writes TensorBoard events from the training thread, so that a failed write is seen."""

import struct
import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from neuroevo.runs.metrics import Row
from neuroevo.runs.policies import RecordedPolicy
from neuroevo.settings.config import Config
from neuroevo.system.files import naming_the_file


class TensorBoardLogger:
    def __init__(self, folder: Path, config: Config, generation: int) -> None:
        # TensorBoard reads files in the order of their names, and two starts may share a second.
        earlier = len(list(folder.glob("events.out.tfevents.*")))
        self.path = folder / f"events.out.tfevents.{int(time.time())}.{earlier:04}"
        self.file = self.path.open("wb", buffering=0)
        self.writer = RecordWriter(self.file)
        self._write(file_version="brain.Event:2")
        # Makes TensorBoard drop what an earlier attempt logged from this generation on.
        self._write(step=generation, session_log=SessionLog(status=SessionLog.START))
        self.kept = generation - 1
        plain = {
            name: value if isinstance(value, int | float | str) else str(value)
            for name, value in config.flat().items()
        }
        self._write(step=generation, summary=hparams_pb(plain))

    def _write(self, **fields: Any) -> None:
        with naming_the_file(self.path):
            self.writer.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def log(self, row: Row) -> None:
        values = [
            Summary.Value(tag=name, simple_value=value)
            for name, value in row.items()
            if name != "generation"
        ]
        self._write(step=row["generation"], summary=Summary(value=values))

    def log_policy(self, policy: RecordedPolicy, row: Row) -> None:
        # Indented, so that Markdown leaves the asterisks alone.
        lines = [f"    {name} = {formula}" for name, formula in policy.named_formulas.items()]
        if lines:
            self._write(step=row["generation"], summary=text_pb("formulas", "\n".join(lines)))

    def log_clip(self, gif: Path, row: Row) -> None:
        content = gif.read_bytes()
        width, height = struct.unpack_from("<HH", content, 6)
        image = Summary.Image(
            width=width, height=height, colorspace=3, encoded_image_string=content
        )
        self._write(
            step=row["generation"], summary=Summary(value=[Summary.Value(tag="clip", image=image)])
        )

    def close(self, finished: bool) -> None:
        self.file.close()
