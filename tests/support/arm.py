"""Runs the CPU kernels as they are built for Arm Linux, under qemu-user."""

import functools
import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

from neuroevo.kernels import cpu
from neuroevo.kernels.cache import cache_folder, cached
from neuroevo.kernels.compiler import FLAGS, bundled_compiler
from support.emulator import run_saved_launch

TARGET = "aarch64-linux-gnu"
SYSTEM = Path("/usr") / TARGET  # where Debian's libc6-arm64-cross puts the C library
LOADER = Path(__file__).with_name("arm_loader.c")


def loader():
    def build():
        with tempfile.TemporaryDirectory() as folder:
            command = [
                *bundled_compiler().command,
                "-target",
                TARGET,
                "-O2",
                LOADER,
                "-o",
                "loader",
            ]
            caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache_folder() / "zig")}
            subprocess.run(command, cwd=folder, env=os.environ | caches, check=True)
            return Path(folder, "loader").read_bytes()

    path = cached("arm-loader", ".program", LOADER.read_text(), [TARGET], build)
    path.chmod(0o755)
    return path


def arm_library(kernel):
    compiler = bundled_compiler()
    build = functools.partial(compiler.build, kernel.source, TARGET)
    return cached(kernel.name, ".so", kernel.source, [compiler.version, *FLAGS, TARGET], build)


def emulate_arm(monkeypatch):
    """From here on, each launch runs on an emulated Arm processor. Returns the kernels' names."""
    if not shutil.which("qemu-aarch64") or not SYSTEM.exists():
        pytest.skip("emulating Arm needs Debian's qemu-user and libc6-arm64-cross")
    qemu = ["qemu-aarch64", "-L", SYSTEM, "-s", "64M", loader()]
    launched = []

    def prepare(kernel, items, cost, arguments, grain=0):
        launched.append(kernel.name)
        command = [*qemu, arm_library(kernel)]
        header = struct.pack("2q", items, grain or 1)
        return lambda: run_saved_launch(command, header, kernel.pack(arguments), arguments)

    monkeypatch.setattr(cpu, "prepare", prepare)
    return launched
