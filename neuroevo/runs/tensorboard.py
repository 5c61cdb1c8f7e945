"""Writes TensorBoard events: one record a row, from the training thread, so that a failed write is seen."""

import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from neuroevo.runs.metrics import Row


class TensorBoardLogger:
    def __init__(self, folder: Path, first_generation: int) -> None:
        # TensorBoard reads files in the order of their names, and two starts may fall in one second.
        earlier = sum(1 for _ in folder.glob("events.out.tfevents.*"))
        self.file = (folder / f"events.out.tfevents.{int(time.time())}.{earlier:04}").open("wb", buffering=0)
        self.writer = RecordWriter(self.file)
        self._write(file_version="brain.Event:2")
        # Makes TensorBoard drop what an earlier attempt logged from this generation on.
        self._write(step=first_generation, session_log=SessionLog(status=SessionLog.START))

    def _write(self, **fields: Any) -> None:
        self.writer.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def log(self, row: Row) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in row.items() if name != "generation"]
        self._write(step=row["generation"], summary=Summary(value=values))

    def close(self) -> None:
        self.file.close()
