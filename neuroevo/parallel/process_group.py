"""The ranks of one run.

All collectives are `all_gather`, so a rank that fails can always tell the others. Messages are a
few bytes on the host, so gloo carries them whatever the ranks compute on.
"""

import collections
import contextlib
import datetime
import os
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import torch
import torch.distributed as dist

from neuroevo.errors import TrainingError, UserError
from neuroevo.parallel import wire
from neuroevo.parallel.failure_detection import AbortWatcher, MissingRanks, abandon, abort
from neuroevo.system.console import warn
from neuroevo.system.signals import holding_signals

FRAME = 1024  # bytes. Most messages fit, and take one collective; the rest take a second.
_LENGTH_BYTES = 8  # each message starts with its length
# After Ctrl-C or SIGTERM, the others get this many seconds to answer, beyond the longest of the
# last few rounds from one `all_gather` to the next.
GRACE = 5.0
_ROUNDS = 16
_POLL = datetime.timedelta(seconds=0.1)  # Python handles signals only between calls


class Failure(TypedDict):
    """An error, as the rank that raised it tells the others."""

    kind: str  # the name of the exception's class
    text: str


class Envelope(TypedDict, total=False):
    """What a rank sends in one `all_gather`: either its value or its failure."""

    value: Any
    failure: Failure


class _GaveUp(Exception):
    """This rank was told to stop, and will wait no longer for the others."""


def _ranks_text(ranks: Sequence[int] | None) -> str:
    if not ranks:
        return "another rank"
    return f"{'rank' if len(ranks) == 1 else 'ranks'} {', '.join(map(str, ranks))}"


def _as_tensor(content: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def _failure_of(error: BaseException) -> Failure:
    kind = type(error).__name__
    if isinstance(error, UserError | TrainingError):
        return Failure(kind=kind, text=str(error))
    return Failure(kind=kind, text=f"{kind}: {error}")


def _error_for(failure: Failure, rank: int) -> BaseException:
    """Returns what the other ranks raise when they hear of this rank's failure."""
    if failure["kind"] == "UserError":
        return UserError(failure["text"])
    if failure["kind"] == "KeyboardInterrupt":
        return KeyboardInterrupt()
    if failure["kind"] == "SystemExit":
        return SystemExit(143)  # as after SIGTERM
    return TrainingError(f"rank {rank}: {failure['text']}")


def _request_prefix(store: dist.Store, rank: int, seconds: float) -> str:
    """Posts a new name, and returns the key prefix that rank 0 gives in answer to it."""
    name = uuid.uuid4().hex
    store.set(f"neuroevo/hello/{rank}", name)
    deadline = time.monotonic() + seconds
    while not store.check([f"neuroevo/answer/{name}"]):  # a wait inside `get` would be deaf
        if time.monotonic() > deadline:
            raise TrainingError(f"rank 0 did not start within {seconds:g} s")
        time.sleep(0.02)
    prefix = store.get(f"neuroevo/answer/{name}").decode()
    store.set(f"neuroevo/{prefix}/arrived/{rank}", "")
    return prefix


def _publish_prefix(store: dist.Store, size: int, seconds: float) -> str:
    """Makes up a new key prefix, and answers names with it until all have arrived."""
    prefix = uuid.uuid4().hex
    deadline = time.monotonic() + seconds
    missing = list(range(1, size))
    while True:
        missing = [
            rank for rank in missing if not store.check([f"neuroevo/{prefix}/arrived/{rank}"])
        ]
        if not missing:
            return prefix
        if time.monotonic() > deadline:
            raise TrainingError(f"{_ranks_text(missing)} did not start within {seconds:g} s")
        for rank in missing:
            hello = f"neuroevo/hello/{rank}"
            if store.check([hello]):
                name = store.get(hello).decode()
                store.set(f"neuroevo/answer/{name}", prefix)
        time.sleep(0.02)


def _fresh_store(store: dist.Store, rank: int, size: int, seconds: float) -> dist.Store:
    """Returns a view of torchrun's store under a prefix that no earlier attempt has used.

    After a restart the store still holds dead ranks' addresses, and nodes count restarts
    differently. So each rank posts a new name, and rank 0 answers those names.
    """
    if rank == 0:
        prefix = _publish_prefix(store, size, seconds)
    else:
        prefix = _request_prefix(store, rank, seconds)
    return dist.PrefixStore(f"neuroevo/{prefix}", store)


class ProcessGroup:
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
        self.was_restarted = False
        self.told = False  # all ranks know of a failure
        self.broken = False  # a rank is gone, so nothing more can be gathered
        # Lists the ranks whose processes have died, where this rank started them.
        self.find_ended: Callable[[], list[int]] = list
        self._group: Any = None
        self._work: Any = None  # the latest collective
        self._rounds = collections.deque([0.0], _ROUNDS)  # seconds
        self._gathered_at = time.monotonic()
        self._stops: Callable[[], int] = lambda: 0  # counts this gather's requests to stop

    @classmethod
    def from_torchrun(cls, timeout: float) -> "ProcessGroup":
        """Joins the ranks that torchrun's environment variables describe."""
        group = cls(
            rank=int(os.environ["RANK"]),
            size=int(os.environ["WORLD_SIZE"]),
            local_rank=int(os.environ["LOCAL_RANK"]),
            local_size=int(os.environ["LOCAL_WORLD_SIZE"]),
        )
        group.job = os.environ["TORCHELASTIC_RUN_ID"]
        group.was_restarted = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0"
        if group.size == 1:
            return group

        host = os.environ["MASTER_ADDR"]
        port = int(os.environ["MASTER_PORT"])
        agent_hosts_store = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        limit = max(timeout, 120)  # seconds
        try:
            store = dist.TCPStore(
                host,
                port,
                is_master=group.rank == 0 and not agent_hosts_store,
                timeout=datetime.timedelta(seconds=limit),
                wait_for_workers=False,
                multi_tenant=True,  # the caller's own process group may have this port
            )
            group.connect(_fresh_store(store, group.rank, group.size, limit), timeout)
        except dist.DistError as error:
            raise TrainingError(
                f"rank {group.rank} could not reach the others at {host}: {error}"
            ) from None
        return group

    def connect(self, store: dist.Store, timeout: float, address: str | None = None) -> None:
        """Joins the other ranks through `store`. A collective then waits up to `timeout` seconds.

        This rank listens on `address`, or else where gloo chooses. The gloo group is a new one,
        so the caller may have torch's default process group for other work.
        """
        self.store = store
        self.timeout = timeout
        gloo: Any = dist.ProcessGroupGloo
        limit = datetime.timedelta(seconds=timeout)
        store.set_timeout(limit)
        if address is None:
            self._group = gloo(store, self.rank, self.size, limit)
            return
        options = gloo._Options()
        options._timeout = limit
        options._devices = [gloo.create_device(hostname=address)]
        self._group = gloo(store, self.rank, self.size, options)

    def close(self) -> None:
        if self._work is not None and not self._work.is_completed():
            abandon(self._group, self._work)
        self._work = None
        self._group = None

    def _await(self, work: Any) -> None:
        """Waits for a collective. One signal limits the wait, and a second one ends it."""
        self._work = work
        deadline = None
        watcher = AbortWatcher(self.store)
        while not work.is_completed():
            stops = self._stops()
            if stops and deadline is None:
                deadline = time.monotonic() + GRACE + max(self._rounds)
            if deadline is not None and (stops > 1 or time.monotonic() > deadline):
                raise _GaveUp
            if watcher.is_aborted():
                raise RuntimeError("another rank has aborted")
            if self.find_ended():  # gloo itself notices that only on Linux
                raise RuntimeError("another rank has died")
            with contextlib.suppress(RuntimeError):  # not yet, or an error that is raised below
                work.wait(_POLL)
        work.wait()

    def _all_gather_bytes(self, content: bytes, length: int) -> list[bytes]:
        """Returns every rank's content, padded to `length` bytes."""
        local = _as_tensor(content.ljust(length, b"\0"))
        everyone = local.new_empty(self.size, length)
        self._await(self._group.allgather(list(everyone), local))
        return [row.tobytes() for row in everyone.numpy()]

    def _broadcast_bytes(self, content: bytes, length: int, sender: int) -> bytes:
        """Returns the sender's content, which is `length` bytes long."""
        buffer = _as_tensor(content if self.rank == sender else bytes(length))
        self._await(self._group.broadcast(buffer, sender))
        return buffer.numpy().tobytes()

    def _exchange(self, message: bytes) -> list[bytes]:
        """Returns every rank's message, whatever their lengths."""
        local = len(message).to_bytes(_LENGTH_BYTES, "little") + message
        frames = self._all_gather_bytes(local[:FRAME], FRAME)
        lengths = [
            _LENGTH_BYTES + int.from_bytes(frame[:_LENGTH_BYTES], "little") for frame in frames
        ]
        cut_short = [rank for rank, length in enumerate(lengths) if length > FRAME]
        if len(cut_short) == 1:
            # The others need not pad their messages to match one long one, such as a checkpoint.
            (sender,) = cut_short
            frames[sender] = self._broadcast_bytes(local, lengths[sender], sender)
        elif cut_short:
            frames = self._all_gather_bytes(local, max(lengths))
        return [frame[_LENGTH_BYTES:length] for frame, length in zip(frames, lengths, strict=True)]

    def _abort(self) -> MissingRanks:
        self.broken = True
        return abort(self._group, self.store, self.find_ended())

    def _lost_contact(self, waited: float) -> TrainingError:
        """Aborts, and returns the error for a collective that failed after `waited` seconds."""
        missing = self._abort()
        timed_out = waited >= 0.9 * self.timeout  # gloo has then closed every connection itself
        if not timed_out and missing.dead:
            return TrainingError(
                f"lost touch with {_ranks_text(missing.dead)}, which has probably died"
            )
        if not timed_out and not missing.silent:
            return TrainingError(
                f"{_ranks_text(missing.closed)} stopped waiting for rank {self.rank}"
            )
        within = f" in {self.timeout:g} s" if timed_out else ""
        return TrainingError(
            f"no word from {_ranks_text(missing.silent)}{within}: it is frozen or cut off, "
            "or a generation takes longer than --rank-timeout"
        )

    def _gather(self, local: Envelope, was_signalled: bool = False) -> list[Envelope]:
        """Gathers envelopes, holding signals until the others answer, so all stop together."""
        message = wire.encode(local)
        began = time.monotonic()
        envelopes: list[Envelope] = []
        with holding_signals() as held:
            self._stops = lambda: len(held) + int(was_signalled)
            try:
                envelopes = [wire.decode(each) for each in self._exchange(message)]
            except _GaveUp:  # the signal is raised as this block ends, unless it already was
                silent = self._abort().silent
                warn(
                    f"stopping with no word from {_ranks_text(silent)}; the last checkpoint stands"
                )
            except RuntimeError as error:
                raise self._lost_contact(time.monotonic() - began) from error
            if any("failure" in envelope for envelope in envelopes):
                self.told = True
        now = time.monotonic()
        self._rounds.append(now - self._gathered_at)
        self._gathered_at = now
        return envelopes

    def broadcast(self, value: Any) -> Any:
        """Returns rank 0's value on every rank."""
        return self.all_gather(value)[0]

    def barrier(self) -> None:
        self.all_gather(None)

    def all_gather(self, value: Any) -> list[Any]:
        """Returns every rank's value. If a rank has failed instead, raises its error here too."""
        if self.size == 1:
            return [value]
        envelopes = self._gather(Envelope(value=value))
        for rank, envelope in enumerate(envelopes):
            if "failure" in envelope:
                raise _error_for(envelope["failure"], rank)
        return [envelope["value"] for envelope in envelopes]

    def report_failure(self, error: BaseException) -> None:
        """Reports an error to the others at their next `all_gather`, so that all stop together."""
        if self.size == 1 or self.told or self.broken:
            return
        with contextlib.suppress(TrainingError):
            was_signalled = isinstance(error, KeyboardInterrupt | SystemExit)
            self._gather(Envelope(failure=_failure_of(error)), was_signalled)
