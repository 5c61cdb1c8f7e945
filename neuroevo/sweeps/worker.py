"""A process that trains a sweep's runs one after another, so that they share its start-up."""

import gc
import os
import sys
import traceback

from neuroevo.errors import TrainingError, UserError
from neuroevo.runs.folder import CONFIG
from neuroevo.runs.formats.config_file import read_config
from neuroevo.settings.layers import Layer
from neuroevo.settings.resolve import STOP_RULES
from neuroevo.settings.saved import named_code
from neuroevo.sweeps.jobs import Job
from neuroevo.system.processes import Parent, terminate_main_thread
from neuroevo.system.signals import stopping_on_signals


def _train(job: Job, device: str, threads: int) -> None:
    from neuroevo.api import resume_run, start_run  # these import torch
    from neuroevo.training.startup.request import OwnObjects

    objects = OwnObjects(**job.objects)
    flags: Layer = {"threads": job.config.threads or threads}
    if device != "auto":
        flags["device"] = device
    if not (job.folder / CONFIG).exists():
        file = read_config(job.file(".toml"))
        start_run(None, file, flags | {"out": str(job.folder)}, objects, (), quiet=False)
        return
    flags |= {name: value for name, value in job.config.values().items() if name in STOP_RULES}
    flags |= named_code(job.config, ("env", "algo", "policy"))
    flags["test_episodes"] = job.config.test_episodes
    resume_run(job.folder, flags, objects, (), quiet=False)


def _train_with_log(job: Job, device: str, threads: int) -> int:
    """Trains with all output in the run's log. Returns the status that `neuroevo train` would."""
    with job.file(".log").open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    try:
        _train(job, device, threads)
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


def main(parent: Parent) -> None:
    """Trains the jobs that arrive. However the sweep ends, a running job saves and stops."""
    os.environ.pop("WANDB_RUN_ID", None)
    gc.set_threshold(100_000)  # as in __main__.py
    status = 1
    try:
        with stopping_on_signals():
            parent.listen(on_close=terminate_main_thread)
            while request := parent.receive():
                parent.send(_train_with_log(*request.load()))
                gc.collect()
                gc.freeze()  # or each later collection would go through torch's objects again
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(status or 1)
