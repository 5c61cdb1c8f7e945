"""The ranks of one run.

Their only collective is `gather`, so a rank that fails can always tell the others. Messages are a
few bytes on the host, so gloo carries them whatever the ranks compute on.
"""

import contextlib
import datetime
import os
import threading
import time
import uuid
from typing import Any, TypedDict

import torch
import torch.distributed as dist

from neuroevo.errors import TrainingError, UserError
from neuroevo.parallel import wire
from neuroevo.system.signals import holding_signals

FRAME = 1024  # bytes. Most messages fit, and take one collective; the rest take a second.
_LENGTH_BYTES = 8  # each message starts with its length


class Failure(TypedDict):
    """An error, as the rank that met it tells the others."""

    kind: str  # the name of the exception's class
    text: str


class Envelope(TypedDict, total=False):
    """What a rank sends in one `gather`: either its value or its failure."""

    value: Any
    failure: Failure


def _failure_of(error: BaseException) -> Failure:
    kind = type(error).__name__
    if isinstance(error, UserError | TrainingError):
        return Failure(kind=kind, text=str(error))
    return Failure(kind=kind, text=f"{kind}: {error}")


def _error_for(failure: Failure, rank: int) -> BaseException:
    """What the other ranks raise when they hear of this rank's failure."""
    if failure["kind"] == "UserError":
        return UserError(failure["text"])
    if failure["kind"] == "KeyboardInterrupt":
        return KeyboardInterrupt()
    if failure["kind"] == "SystemExit":
        return SystemExit(143)  # as after SIGTERM
    return TrainingError(f"rank {rank}: {failure['text']}")


def _ask_for_corner(store: dist.Store, rank: int) -> str:
    """Posts a new name, and returns the corner of the store that rank 0 gives in answer to it."""
    name = uuid.uuid4().hex
    store.set(f"neuroevo/hello/{rank}", name)
    corner = store.get(f"neuroevo/answer/{name}").decode()
    store.set(f"neuroevo/{corner}/arrived/{rank}", "")
    return corner


def _offer_corner(store: dist.Store, size: int, seconds: float) -> str:
    """Makes up a new corner of the store, and answers names with it until all have arrived."""
    corner = uuid.uuid4().hex
    deadline = time.monotonic() + seconds
    missing = list(range(1, size))
    while True:
        missing = [
            rank for rank in missing if not store.check([f"neuroevo/{corner}/arrived/{rank}"])
        ]
        if not missing:
            return corner
        if time.monotonic() > deadline:
            raise TrainingError(f"ranks {missing} did not start within {seconds:g} s")
        for rank in missing:
            hello = f"neuroevo/hello/{rank}"
            if store.check([hello]):
                name = store.get(hello).decode()
                store.set(f"neuroevo/answer/{name}", corner)
        time.sleep(0.02)


def _fresh_store(store: dist.Store, rank: int, size: int, seconds: float) -> dist.Store:
    """A corner of torchrun's store that no earlier attempt has used.

    After a restart the store still holds dead ranks' addresses, and nodes count restarts
    differently. So each rank posts a new name, and rank 0 answers those names.
    """
    corner = _offer_corner(store, size, seconds) if rank == 0 else _ask_for_corner(store, rank)
    return dist.PrefixStore(f"neuroevo/{corner}", store)


class Team:
    """One rank's link to the others. The default is a rank on its own.

    Args:
        rank: this rank's number in the run.
        size: the number of ranks in the run.
        local_rank: this rank's number on its machine.
        local_size: the number of ranks on its machine.
    """

    def __init__(
        self, rank: int = 0, size: int = 1, local_rank: int = 0, local_size: int = 1
    ) -> None:
        self.rank = rank
        self.size = size
        self.local_rank = local_rank
        self.local_size = local_size
        self.job = ""  # torchrun's id, the same after a restart
        self.told = False  # all ranks know of a failure
        self.broken = False  # a rank is gone, so nothing more can be gathered

    @classmethod
    def from_torchrun(cls, timeout: float) -> "Team":
        """Joins the ranks that torchrun's environment variables describe."""
        team = cls(
            rank=int(os.environ["RANK"]),
            size=int(os.environ["WORLD_SIZE"]),
            local_rank=int(os.environ["LOCAL_RANK"]),
            local_size=int(os.environ["LOCAL_WORLD_SIZE"]),
        )
        team.job = os.environ["TORCHELASTIC_RUN_ID"]
        if team.size == 1:
            return team

        host = os.environ["MASTER_ADDR"]
        port = int(os.environ["MASTER_PORT"])
        agent_hosts_store = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        patience = max(timeout, 120)  # seconds
        try:
            store = dist.TCPStore(
                host,
                port,
                is_master=team.rank == 0 and not agent_hosts_store,
                timeout=datetime.timedelta(seconds=patience),
                wait_for_workers=False,
            )
            team.connect(_fresh_store(store, team.rank, team.size, patience), timeout)
        except dist.DistError as error:
            raise TrainingError(
                f"rank {team.rank} could not meet the others at {host}: {error}"
            ) from None
        return team

    def connect(self, store: dist.Store, timeout: float) -> None:
        """Meets the other ranks in `store`. A `gather` waits up to `timeout` seconds for them."""
        self.store = store
        self.timeout = timeout
        dist.init_process_group(
            backend="gloo",
            timeout=datetime.timedelta(seconds=timeout),
            world_size=self.size,
            rank=self.rank,
            store=store,
        )

    def close(self) -> None:
        if self.size > 1 and dist.is_initialized():
            dist.destroy_process_group()

    def _as_tensor(self, content: bytes) -> torch.Tensor:
        return torch.frombuffer(bytearray(content), dtype=torch.uint8)

    def _all_gather(self, content: bytes, length: int) -> list[bytes]:
        """Every rank's content, padded to `length` bytes."""
        own = self._as_tensor(content.ljust(length, b"\0"))
        everyone = own.new_empty(self.size, length)
        dist.all_gather(list(everyone), own)
        return [row.tobytes() for row in everyone.numpy()]

    def _broadcast(self, content: bytes, length: int, sender: int) -> bytes:
        """The sender's content, which is `length` bytes long."""
        buffer = self._as_tensor(content if self.rank == sender else bytes(length))
        dist.broadcast(buffer, sender)
        return buffer.numpy().tobytes()

    def _exchange(self, message: bytes) -> list[bytes]:
        """Every rank's message, whatever their lengths."""
        own = len(message).to_bytes(_LENGTH_BYTES, "little") + message
        frames = self._all_gather(own[:FRAME], FRAME)
        lengths = [
            _LENGTH_BYTES + int.from_bytes(frame[:_LENGTH_BYTES], "little") for frame in frames
        ]
        cut_short = [rank for rank, length in enumerate(lengths) if length > FRAME]
        if len(cut_short) == 1:
            # The others need not pad their messages to match one long one, such as a checkpoint.
            (sender,) = cut_short
            frames[sender] = self._broadcast(own, lengths[sender], sender)
        elif cut_short:
            frames = self._all_gather(own, max(lengths))
        return [frame[_LENGTH_BYTES:length] for frame, length in zip(frames, lengths, strict=True)]

    def _silent_ranks(self) -> str:
        """Names the ranks behind a timeout. Each rank that still runs says so in the store."""
        silent: list[int] = []

        def roll_call() -> None:
            with contextlib.suppress(RuntimeError):
                self.store.set(f"waiting/{self.rank}", "")
                time.sleep(2)
                for rank in range(self.size):
                    if not self.store.check([f"waiting/{rank}"]):
                        silent.append(rank)

        # The store's host may be the frozen rank, so the roll call may never return.
        thread = threading.Thread(target=roll_call, daemon=True)
        thread.start()
        thread.join(5)
        if not silent:
            return "another rank"
        return f"rank {', '.join(map(str, silent))}"

    def _lost_contact(self, waited: float) -> TrainingError:
        """The error for a collective that failed after `waited` seconds."""
        if waited < 0.9 * self.timeout:
            return TrainingError(
                f"rank {self.rank} lost touch with another, which has probably died"
            )
        return TrainingError(
            f"no word from {self._silent_ranks()} in {self.timeout:g} s: it is frozen or cut off, "
            "or a generation takes longer than --rank-timeout"
        )

    def _gather(self, own: Envelope) -> list[Envelope]:
        message = wire.encode(own)
        began = time.monotonic()
        with holding_signals():
            try:
                envelopes: list[Envelope] = [wire.decode(each) for each in self._exchange(message)]
            except RuntimeError as error:
                self.broken = True
                raise self._lost_contact(time.monotonic() - began) from error
            if any("failure" in envelope for envelope in envelopes):
                self.told = True
        return envelopes

    def gather(self, value: Any = None) -> list[Any]:
        """Every rank's value. If a rank has failed instead, its error is raised here too."""
        if self.size == 1:
            return [value]
        envelopes = self._gather(Envelope(value=value))
        for rank, envelope in enumerate(envelopes):
            if "failure" in envelope:
                raise _error_for(envelope["failure"], rank)
        return [envelope["value"] for envelope in envelopes]

    def tell_of(self, error: BaseException) -> None:
        """Reports an error to the others at their next `gather`, so that all stop together."""
        if self.size == 1 or self.told or self.broken:
            return
        with contextlib.suppress(TrainingError):
            self._gather(Envelope(failure=_failure_of(error)))
