"""A process that trains a sweep's runs one after another, so that they share its start-up.

Orders and replies are pickles on its standard input and output, between two processes of one sweep.
"""

import contextlib
import gc
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import IO, Any, NamedTuple

from neuroevo.errors import TrainingError, UserError
from neuroevo.runs.folder import CONFIG
from neuroevo.runs.formats.config_file import read_config
from neuroevo.settings.layers import Layer
from neuroevo.settings.resolve import STOP_RULES, named_code
from neuroevo.sweeps.jobs import Job
from neuroevo.system.signals import stopping_on_signals


class Order(NamedTuple):
    job: Job
    device: str
    threads: int


def _train(order: Order) -> None:
    from neuroevo.api import resume_run, start_run  # these import torch
    from neuroevo.training.request import OwnObjects

    job = order.job
    objects = OwnObjects(**job.objects)
    flags: Layer = {"threads": job.config.threads or order.threads}
    if order.device != "auto":
        flags["device"] = order.device
    if not (job.folder / CONFIG).exists():
        file = read_config(job.file(".toml"))
        start_run(None, file, flags | {"out": str(job.folder)}, objects, (), quiet=False)
        return
    flags |= {name: value for name, value in job.config.values().items() if name in STOP_RULES}
    flags |= named_code(job.config, ("env", "algo", "policy"))
    flags["test_episodes"] = job.config.test_episodes
    resume_run(job.folder, flags, objects, (), quiet=False)


def _carry_out(order: Order) -> int:
    """With all output in the run's log. It gives the status that `neuroevo train` would."""
    with order.job.file(".log").open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    try:
        _train(order)
    except (UserError, TrainingError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return 0


def _listen(orders: IO[bytes], inbox: "queue.SimpleQueue[Any]") -> None:
    """The pipe closes however the sweep ends. A run that is going on then saves and stops."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError, OSError):
        while True:
            inbox.put(pickle.load(orders))
    inbox.put(None)  # an idle process may miss the signal, if that comes inside a finalizer
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    orders = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever the user's code prints must not land among the replies
    os.environ.pop("WANDB_RUN_ID", None)
    gc.set_threshold(100_000)  # as in __main__.py
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    status = 1
    try:
        with stopping_on_signals():
            threading.Thread(target=_listen, args=(orders, inbox), daemon=True).start()
            while parcel := inbox.get():
                replies.write(pickle.dumps(_carry_out(parcel.open())))
                gc.collect()
                gc.freeze()  # or each later collection would go through torch's objects again
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(status or 1)  # the listener holds the pipe's lock, on which an orderly exit would wait
