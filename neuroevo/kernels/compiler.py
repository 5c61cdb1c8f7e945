"""Finds a C++ compiler and builds kernels for the CPU."""

import functools
import importlib.metadata
import importlib.resources
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from neuroevo.errors import TrainingError, UserError
from neuroevo.kernels.cache import cache_folder, cached
from neuroevo.system.console import say

# No fast-math and no contraction: the source spells out each fma, so all back ends round alike.
FLAGS = (
    "-x",
    "c++",
    "-std=c++20",
    "-O2",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-builtin",  # or a loop that clears a few vectors becomes a call of memset
    "-fno-strict-aliasing",
    "-fno-exceptions",
    "-fno-rtti",
    "-fno-stack-protector",
    "-Wno-psabi",
    "-shared",
    "-fPIC",
    "-s",
)


def _target_flags(target: str | None) -> list[str]:
    """Returns the flags for a zig target, or else for this machine."""
    if target:
        flags = ["-target", target]
        for_macos = "macos" in target
    else:
        is_x86 = platform.machine().lower() in ("x86_64", "amd64")
        flags = ["-march=native" if is_x86 else "-mcpu=native"]
        for_macos = sys.platform == "darwin"
    if not for_macos:  # macOS insists on libSystem
        flags.append("-nostdlib")
    return flags


@dataclass(frozen=True)
class Compiler:
    """A C++ compiler: the command that runs it, and a line that tells its releases apart."""

    command: tuple[str, ...]
    version: str

    def build(self, source: str, target: str | None = None) -> bytes:
        """Builds a shared library for this processor, or a zig `target` such as aarch64-macos."""
        flags = [*FLAGS, *_target_flags(target)]
        with tempfile.TemporaryDirectory(prefix="neuroevo-") as folder:
            Path(folder, "kernel.cpp").write_text(source, encoding="utf-8")
            # zig keeps every object file it makes; in the temporary folder they go away with it.
            caches = {
                "ZIG_LOCAL_CACHE_DIR": folder,
                "ZIG_GLOBAL_CACHE_DIR": str(cache_folder() / "zig"),
            }
            result = subprocess.run(
                [*self.command, *flags, "kernel.cpp", "-o", "kernel.lib"],
                cwd=folder,
                env=os.environ | caches,
                capture_output=True,
                text=True,
                errors="replace",
            )
            if result.returncode:
                raise TrainingError(
                    f"{self.version} could not build a kernel:\n{result.stderr[:4000]}"
                )
            return Path(folder, "kernel.lib").read_bytes()


@functools.cache
def bundled_compiler() -> Compiler:
    """Returns the clang in the ziglang wheel."""
    package = Path(str(importlib.resources.files("ziglang")))
    return Compiler(
        (str(package / "zig"), "cc"), f"ziglang-{importlib.metadata.version('ziglang')}"
    )


def find_compiler() -> Compiler:
    """Returns $CXX if it is set, or else the bundled compiler."""
    named = os.environ.get("CXX")
    return _named_compiler(named) if named else bundled_compiler()


@functools.cache
def _named_compiler(named: str) -> Compiler:
    program, *options = shlex.split(named, posix=os.name == "posix")
    found = shutil.which(program)
    if found is None:
        raise UserError(f"CXX is {named!r}, which was not found; unset it to use the bundled clang")
    command = (str(Path(found).absolute()), *options)
    banner = subprocess.run([*command, "--version"], capture_output=True, text=True).stdout
    return Compiler(command, banner.partition("\n")[0] or program)


@functools.cache
def processor() -> str:
    """Returns text that differs between processors that -march=native treats differently.

    On a cluster with a shared home folder, unlike processors use the same cache.
    """
    try:
        with Path("/proc/cpuinfo").open() as file:
            first_core, _, _ = file.read(16384).partition("\n\n")
    except OSError:
        return f"{platform.machine()} {platform.processor()} {platform.node()}"
    wanted = ("model", "flags", "Features", "CPU part")
    return "\n".join(line for line in first_core.splitlines() if line.startswith(wanted))


@functools.cache
def _say_if_slow(compiler: Compiler) -> None:
    if compiler != bundled_compiler() and "clang" not in compiler.version:
        say(
            f"compiling with {compiler.version}, whose optimizer can take minutes on wide SIMD "
            "code that clang compiles in seconds; unset CXX to use the bundled clang"
        )


def library_for(name: str, source: str) -> Path:
    """Returns the cached shared library that this source compiles to on this machine."""
    compiler = find_compiler()
    toolchain = [compiler.version, *compiler.command[1:], *FLAGS, sys.platform, processor()]
    suffix = ".dll" if os.name == "nt" else ".so"

    def build() -> bytes:
        _say_if_slow(compiler)
        return compiler.build(source)

    return cached(name, suffix, source, toolchain, build)
