"""Queues runs over devices. Each has a process of its own, so one that fails costs only itself."""

import itertools
import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from neuroevo.controllers.policy_file import settings_of
from neuroevo.errors import UserError
from neuroevo.runs.folder import CONFIG, folder_name, is_in_use
from neuroevo.runs.formats.config_file import config_text, read_config
from neuroevo.settings.config import Config, require_device_name
from neuroevo.settings.fields import flag
from neuroevo.settings.layers import Layer, read_layer
from neuroevo.settings.resolve import (
    STOP_RULES,
    changed_settings,
    naming_flags,
    new_config,
    resumed_config,
)
from neuroevo.system.console import say, warn
from neuroevo.system.files import write_atomically
from neuroevo.system.resources import usable_cores
from neuroevo.system.signals import ENDS_WITH_STDIN, stopping_on_signals
from neuroevo.tasks.catalog import canonical_name

State = Literal["finished", "skipped", "failed"]

FOLDER_PATIENCE = 60  # seconds


@dataclass(frozen=True)
class Job:
    """Beside its folder are its settings (.toml), its output (.log), and the settings that it
    last finished with (.done)."""

    config: Config
    folder: Path

    def file(self, suffix: str) -> Path:
        return self.folder.with_name(self.folder.name + suffix)

    @property
    def finished(self) -> bool:
        done = self.file(".done")
        if not done.exists() or not self.folder.exists():
            return False
        return resumed_config(read_config(done), {}).flat() == self.config.flat()

    def _command(self, device: str) -> list[str]:
        if not (self.folder / CONFIG).exists():
            settings = str(self.file(".toml"))
            command = ["train", "--config", settings, "--out", str(self.folder)]
        else:
            command = ["resume", str(self.folder)]
            command += naming_flags(self.config, ("env", "algo", "policy"))
            for name, value in self.config.values().items():
                if name in STOP_RULES:
                    command.append(f"{flag(name)}={value}")
        if device != "auto":
            command += ["--device", device]
        return command

    def start(self, device: str, threads: int) -> "subprocess.Popen[bytes]":
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.file(".toml"), config_text(self.config).encode())
        command = [sys.executable, "-m", "neuroevo", *self._command(device)]
        command += ["--threads", str(self.config.threads or threads)]
        environment = {name: value for name, value in os.environ.items() if name != "WANDB_RUN_ID"}
        environment[ENDS_WITH_STDIN] = "1"
        self._wait_for_the_folder()
        with self.file(".log").open("ab") as log:
            return subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment
            )

    def _wait_for_the_folder(self) -> None:
        """The run of a sweep that was just killed may still be saving its checkpoint."""
        deadline = time.monotonic() + FOLDER_PATIENCE
        if is_in_use(self.folder):
            say(f"waiting for the process that is training in {self.folder} ...")
        while is_in_use(self.folder) and time.monotonic() < deadline:
            time.sleep(0.1)

    def conclude(self, status: int) -> State:
        if status == 0:
            write_atomically(self.file(".done"), config_text(self.config).encode())
            return "finished"
        log = self.file(".log")
        last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
        warn(f"{self.folder} failed with status {status}: {last_line} (see {log})")
        return "failed"

    def require_unchanged(self) -> None:
        """A run that has begun must go on with the settings that it began with."""
        if not self.folder.exists() or not self.file(".toml").exists():
            return
        saved = read_config(self.file(".toml"))
        changed = changed_settings(saved, self.config.flat())
        if saved["env"] != self.config.env:
            changed = ["env"]
        if changed:
            raise UserError(
                f"{self.folder} was started with another {flag(changed[0])}; choose another --out"
            )


def plan_sweep(
    tasks: Sequence[str],
    algos: Sequence[str | None],
    seeds: Sequence[int | None],
    out: Path,
    file: Layer,
    flags: Layer,
) -> list[Job]:
    """Checks every run's settings before any starts. Seeds vary slowest, so a cut sweep is even."""
    jobs: dict[Path, Job] = {}
    for seed, task, algo in itertools.product(seeds, map(canonical_name, tasks), algos):
        own_flags = flags | read_layer({"env": task, "algo": algo, "seed": seed})
        config = new_config(own_flags, file, settings_of)
        task_name = folder_name(task)
        algo_name = folder_name(config.algo)
        group = f"{task_name}-{algo_name}"
        config = replace(
            config,
            wandb_group=config.wandb_group or group,
            wandb_name=f"{group}-seed{config.seed}",
            out=None,
        )
        job = Job(config, out / task_name / algo_name / f"seed{config.seed}")
        if jobs.setdefault(job.folder, job) != job:
            raise UserError(f"two of the tasks or algorithms would share the folder {job.folder}")
        job.require_unchanged()
    return list(jobs.values())


class _Running(NamedTuple):
    job: Job
    process: "subprocess.Popen[bytes]"


def _release(process: "subprocess.Popen[bytes]") -> None:
    """Its pipe stays open until it has ended, or it would get a second signal."""
    process.wait()
    assert process.stdin is not None
    process.stdin.close()


def run_sweep(jobs: list[Job], devices: list[str]) -> list[State]:
    """Runs one job at a time on each device, and gives each job's state."""
    for device in devices:
        require_device_name(device)
    threads = max(1, usable_cores() // len(devices))
    states: dict[Path, State] = {job.folder: "skipped" for job in jobs if job.finished}
    waiting = deque(job for job in jobs if job.folder not in states)
    running: dict[int, _Running] = {}  # by the device's place in the list
    with stopping_on_signals():
        try:
            while waiting or running:
                for slot, device in enumerate(devices):
                    if slot not in running and waiting:
                        job = waiting.popleft()
                        running[slot] = _Running(job, job.start(device, threads))
                        say(f"started {job.folder} on {device}; {len(waiting)} waiting")
                time.sleep(0.05)
                for slot, (job, process) in list(running.items()):
                    if process.poll() is not None:
                        del running[slot]
                        _release(process)
                        states[job.folder] = job.conclude(process.returncode)
        finally:
            for each in running.values():
                each.process.terminate()  # it saves a checkpoint first
            for each in running.values():
                _release(each.process)
    return [states[job.folder] for job in jobs]
