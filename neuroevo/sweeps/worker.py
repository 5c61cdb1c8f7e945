"""A process that trains a sweep's runs one after another, so that they share its start-up.

Orders and replies are pickles on its standard input and output, between two processes of one sweep.
"""

import gc
import os
import pickle
import queue
import sys
import threading
import traceback
from typing import Any, NamedTuple

from neuroevo.errors import TrainingError, UserError
from neuroevo.runs.folder import CONFIG
from neuroevo.runs.formats.config_file import read_config
from neuroevo.settings.layers import Layer
from neuroevo.settings.resolve import STOP_RULES, named_code
from neuroevo.sweeps.jobs import Job
from neuroevo.system.processes import receive_until_closed, take_pipes_to_parent
from neuroevo.system.signals import stopping_on_signals


class Order(NamedTuple):
    job: Job
    device: str
    threads: int


def _train(order: Order) -> None:
    from neuroevo.api import resume_run, start_run  # these import torch
    from neuroevo.training.startup.request import OwnObjects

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


def main() -> None:
    """When the sweep ends, however it does, a run that is going on saves and stops."""
    orders, replies = take_pipes_to_parent()
    os.environ.pop("WANDB_RUN_ID", None)
    gc.set_threshold(100_000)  # as in __main__.py
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    status = 1
    try:
        with stopping_on_signals():
            threading.Thread(target=receive_until_closed, args=(orders, inbox), daemon=True).start()
            while parcel := inbox.get():
                replies.write(pickle.dumps(_carry_out(parcel.open())))
                replies.flush()
                gc.collect()
                gc.freeze()  # or each later collection would go through torch's objects again
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(status or 1)  # the listener holds the pipe's lock, on which an orderly exit would wait
