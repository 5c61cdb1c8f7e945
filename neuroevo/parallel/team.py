"""The ranks of one run. Their only collective is `gather`, so a rank that fails can always tell the others."""

import contextlib
import datetime
import os
import threading
import time
import uuid
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from neuroevo.errors import TrainingError, UserError
from neuroevo.parallel import wire
from neuroevo.system.signals import holding_signals

FRAME = 1024  # bytes. Most messages fit, and take one collective; the rest take a second.


def _fresh_store(store: Any, rank: int, size: int, seconds: float) -> Any:
    """A corner of torchrun's store that no earlier attempt has used.

    After a restart the store still holds dead ranks' addresses, and nodes count restarts differently. So each rank
    posts a new name, and rank 0 answers those names until all have arrived.
    """
    name, deadline = uuid.uuid4().hex, time.monotonic() + seconds
    if rank:
        store.set(f"neuroevo/hello/{rank}", name)
        name = store.get(f"neuroevo/answer/{name}").decode()
        store.set(f"neuroevo/{name}/arrived/{rank}", "")
    missing = list(range(1, size)) if rank == 0 else []
    while missing := [
        other for other in missing if not store.check([f"neuroevo/{name}/arrived/{other}"])
    ]:
        if time.monotonic() > deadline:
            raise TrainingError(f"ranks {missing} did not start within {seconds:g} s")
        for other in missing:
            if store.check([f"neuroevo/hello/{other}"]):
                store.set(f"neuroevo/answer/{store.get(f'neuroevo/hello/{other}').decode()}", name)
        time.sleep(0.02)
    return dist.PrefixStore(f"neuroevo/{name}", store)


class Team:
    def __init__(
        self, rank: int = 0, size: int = 1, local_rank: int = 0, local_size: int = 1
    ) -> None:
        self.rank, self.size, self.local_rank, self.local_size = rank, size, local_rank, local_size
        self.device = torch.device(
            "cpu"
        )  # of the messages: gloo carries them on the CPU, and NCCL on GPUs
        self.job = ""  # torchrun's id, the same after a restart
        self.told = False  # all ranks know of a failure
        self.broken = False  # a rank is gone, so nothing more can be gathered

    @classmethod
    def from_torchrun(cls, timeout: float) -> "Team":
        environment = os.environ
        team = cls(
            *(
                int(environment[name])
                for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
            )
        )
        team.job = environment["TORCHELASTIC_RUN_ID"]
        if team.size > 1:
            hosts = team.rank == 0 and environment.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
            address, patience = (
                (environment["MASTER_ADDR"], int(environment["MASTER_PORT"])),
                max(timeout, 120),
            )
            try:
                store = dist.TCPStore(
                    *address,
                    None,
                    hosts,
                    datetime.timedelta(seconds=patience),
                    wait_for_workers=False,
                )
                team.connect(_fresh_store(store, team.rank, team.size, patience), timeout)
            except dist.DistError as error:
                raise TrainingError(
                    f"rank {team.rank} could not meet the others at {address[0]}: {error}"
                ) from None
        return team

    def connect(self, store: Any, timeout: float) -> None:
        os.environ.setdefault(
            "TORCH_NCCL_BLOCKING_WAIT", "1"
        )  # or a timeout ends the process without a word from us
        backend = (
            "cpu:gloo,cuda:nccl"
            if torch.cuda.is_available() and dist.is_nccl_available()
            else "gloo"
        )
        self.store, self.timeout = store, timeout
        dist.init_process_group(
            backend, None, datetime.timedelta(seconds=timeout), self.size, self.rank, store
        )

    def close(self) -> None:
        if self.size > 1 and dist.is_initialized():
            dist.destroy_process_group()

    def _all_gather(self, content: bytes, size: int) -> np.ndarray:
        own = torch.frombuffer(bytearray(content.ljust(size, b"\0")), dtype=torch.uint8).to(
            self.device
        )
        everyone = own.new_empty(self.size, size)
        dist.all_gather(list(everyone), own)
        return everyone.cpu().numpy()

    def _exchange(self, message: bytes) -> list[bytes]:
        message = len(message).to_bytes(8, "little") + message
        frames = [row.tobytes() for row in self._all_gather(message[:FRAME], FRAME)]
        lengths = [8 + int.from_bytes(frame[:8], "little") for frame in frames]
        longer = [rank for rank, length in enumerate(lengths) if length > FRAME]
        if (
            len(longer) == 1
        ):  # such as a checkpoint, which the others need not pad their messages to match
            content = message if self.rank == longer[0] else bytes(lengths[longer[0]])
            whole = torch.frombuffer(bytearray(content), dtype=torch.uint8).to(self.device)
            dist.broadcast(whole, longer[0])
            frames[longer[0]] = whole.cpu().numpy().tobytes()
        elif longer:
            frames = [row.tobytes() for row in self._all_gather(message, max(lengths))]
        return [frame[8:length] for frame, length in zip(frames, lengths, strict=True)]

    def _silent_ranks(self) -> str:
        """After a timeout, each rank that still runs says so in the store."""
        silent: list[int] = []

        def roll_call() -> None:
            with contextlib.suppress(RuntimeError):
                self.store.set(f"waiting/{self.rank}", "")
                time.sleep(2)
                silent.extend(
                    rank for rank in range(self.size) if not self.store.check([f"waiting/{rank}"])
                )

        thread = threading.Thread(
            target=roll_call, daemon=True
        )  # the store's host may be the frozen one
        thread.start()
        thread.join(5)
        return f"rank {', '.join(map(str, silent))}" if silent else "another rank"

    def _gather(self, envelope: dict[str, Any]) -> list[dict[str, Any]]:
        message, began = wire.encode(envelope), time.monotonic()
        with holding_signals():
            try:
                envelopes = [wire.decode(part) for part in self._exchange(message)]
            except RuntimeError as error:
                self.broken = True
                if time.monotonic() - began < 0.9 * self.timeout:
                    raise TrainingError(
                        f"rank {self.rank} lost touch with another, which has probably died"
                    ) from error
                raise TrainingError(
                    f"no word from {self._silent_ranks()} in {self.timeout:g} s: it is frozen or cut off, "
                    "or a generation takes longer than --rank-timeout"
                ) from error
            self.told |= any("failure" in each for each in envelopes)
        return envelopes

    def gather(self, value: Any = None) -> list[Any]:
        """Every rank's value. If a rank has failed instead, its error is raised here too."""
        if self.size == 1:
            return [value]
        envelopes = self._gather({"value": value})
        for rank, envelope in enumerate(envelopes):
            if "failure" in envelope:
                text = envelope["text"]
                known = {
                    "UserError": UserError(text),
                    "KeyboardInterrupt": KeyboardInterrupt(),
                    "SystemExit": SystemExit(143),
                }
                raise known.get(envelope["failure"], TrainingError(f"rank {rank}: {text}"))
        return [envelope["value"] for envelope in envelopes]

    def tell_of(self, error: BaseException) -> None:
        """Meets the others at their next `gather`, so that all stop together."""
        if self.size > 1 and not self.told and not self.broken:
            text = (
                str(error)
                if isinstance(error, UserError | TrainingError)
                else f"{type(error).__name__}: {error}"
            )
            with contextlib.suppress(TrainingError):
                self._gather({"failure": type(error).__name__, "text": text})
