"""Queues runs over devices, each in a process of its own, so that one that fails costs only itself."""

import itertools
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from neuroevo.errors import UserError
from neuroevo.runs.folder import CONFIG, folder_name
from neuroevo.settings import layers
from neuroevo.settings.config import STOP_RULES, Config, require_device_name
from neuroevo.settings.fields import flag
from neuroevo.system.console import say, warn
from neuroevo.system.files import write_atomically
from neuroevo.system.resources import usable_cores
from neuroevo.system.signals import stopping_on_signals
from neuroevo.tasks.catalog import canonical_name


@dataclass(frozen=True)
class Job:
    config: Config
    folder: Path  # beside it are its settings (.toml), its output (.log), and those it last finished with (.done)

    def file(self, suffix: str) -> Path:
        return self.folder.with_name(self.folder.name + suffix)

    @property
    def finished(self) -> bool:
        done = self.file(".done")
        if not (done.exists() and self.folder.exists()):
            return False
        return layers.resumed_config(layers.read_file(done), {}).flat() == self.config.flat()

    def start(self, device: str, threads: int) -> "subprocess.Popen[bytes]":
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.file(".toml"), layers.to_toml(self.config).encode())
        command = [
            "train",
            "--config",
            str(self.file(".toml")),
            "--out",
            str(self.folder),
            "--device",
            device,
        ]
        if (self.folder / CONFIG).exists():
            rules = [
                f"{flag(name)}={value}"
                for name, value in self.config.values().items()
                if name in STOP_RULES
            ]
            command = [
                "resume",
                str(self.folder),
                *rules,
                *(["--device", device] if device != "auto" else []),
            ]
        command += ["--threads", str(self.config.threads or threads)]
        with self.file(".log").open("ab") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "neuroevo", *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )


def plan_sweep(
    tasks: Sequence[str],
    algos: Sequence[str | None],
    seeds: Sequence[int],
    out: Path,
    file: layers.Layer,
    flags: layers.Layer,
) -> list[Job]:
    """Checks every run's settings before any starts. Seeds vary slowest, so a sweep cut short is even."""
    jobs: dict[Path, Job] = {}
    for seed, task, algo in itertools.product(seeds, map(canonical_name, tasks), algos):
        config = layers.new_config(
            flags | layers.read_layer({"env": task, "algo": algo, "seed": seed}), file
        )
        name = folder_name(task)
        group = f"{name}-{config.algo}"
        config = replace(
            config,
            wandb_group=config.wandb_group or group,
            wandb_name=f"{group}-seed{seed}",
            out=None,
        )
        job = Job(config, out / name / config.algo / f"seed{seed}")
        if jobs.setdefault(job.folder, job) != job:
            raise UserError(f"two of the tasks would share the folder {job.folder}")
        if job.folder.exists() and job.file(".toml").exists():
            saved = layers.read_file(job.file(".toml"))
            for setting in (
                ["env"] if saved["env"] != task else layers.changed_settings(saved, config.flat())
            ):
                raise UserError(
                    f"{job.folder} was started with another {flag(setting)}; choose another --out"
                )
    return list(jobs.values())


def run_sweep(jobs: list[Job], devices: list[str]) -> list[str]:
    """Gives each job's state: finished, skipped or failed."""
    for device in devices:
        require_device_name(device)
    states = ["skipped" if job.finished else "" for job in jobs]
    waiting, threads = (
        [index for index, state in enumerate(states) if not state],
        max(1, usable_cores() // len(devices)),
    )
    running: dict[int, tuple[int, subprocess.Popen[bytes]]] = {}
    with stopping_on_signals():
        try:
            while waiting or running:
                for slot, device in enumerate(devices):
                    if slot not in running and waiting:
                        running[slot] = waiting[0], jobs[waiting[0]].start(device, threads)
                        say(
                            f"started {jobs[waiting.pop(0)].folder} on {device}; {len(waiting)} waiting"
                        )
                time.sleep(0.05)
                for slot, (index, process) in list(running.items()):
                    if process.poll() is not None:
                        del running[slot]
                        states[index] = _conclude(jobs[index], process.returncode)
        finally:
            for _, process in running.values():
                process.terminate()  # it saves a checkpoint first
            for _, process in running.values():
                process.wait()
    return states


def _conclude(job: Job, status: int) -> str:
    if status:
        last_line = job.file(".log").read_text(errors="replace").strip().rpartition("\n")[2]
        warn(f"{job.folder} failed with status {status}: {last_line} (see {job.file('.log')})")
        return "failed"
    write_atomically(job.file(".done"), layers.to_toml(job.config).encode())
    return "finished"
