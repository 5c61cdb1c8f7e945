"""The shipped walkers: how still one stands, and what one needs of a microcontroller."""

import re
import struct
import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

import mujoco
import numpy as np

import neuroevo
from benchmarks.measure import Figures
from neuroevo.controllers.network import Network
from neuroevo.evaluation.one_world import single_env
from neuroevo.kernels.compiler import bundled_compiler
from neuroevo.tasks.catalog import open_task

STANDING_STEPS = 1000
SETTLING_STEPS = 100


def stand(name: str, episodes: int = 100) -> Figures:
    """Runs a walker in MuJoCo itself at zero command, without pushes, and reports the worst."""
    policy = neuroevo.load(name)
    arguments = policy.task.env_args | {"command": [0, 0, 0], "push": 0}
    task = open_task(policy.task.env, arguments, STANDING_STEPS)
    walk = task.mujoco_task
    assert isinstance(walk, neuroevo.Walk)
    env = single_env(task)
    feet = [foot.body for foot in walk.legs.feet]
    moves, drifts, turns, lifting = [], [], [], 0
    for seed in range(episodes):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        first = env.worlds.qpos[0].copy()
        has_lifted = False
        for step in range(STANDING_STEPS):
            observation, *_ = env.step(policy(observation))
            if step == SETTLING_STEPS:
                settled = env.worlds.qpos[0].copy()
            loads = env.worlds.data.cfrc_ext[0, feet, 5]
            has_lifted |= step >= SETTLING_STEPS and not loads.all()
        last = env.worlds.qpos[0]
        turn = np.zeros(3)
        mujoco.mju_subQuat(turn, *(each[walk.base.quaternion_in_qpos] for each in (last, first)))
        moves.append(np.linalg.norm((last - first)[walk.base.position_in_qpos][:2]))
        drifts.append(np.linalg.norm((last - settled)[walk.base.position_in_qpos][:2]))
        turns.append(np.degrees(abs(turn @ walk.base.axes[:, 2])))
        lifting += has_lifted
    return {
        "mean_meters": float(np.mean(moves)),
        "most_meters": float(max(moves)),
        "most_meters_after_2_s": float(max(drifts)),
        "most_degrees": float(max(turns)),
        "episodes_that_lift_a_foot": lifting,
    }


def standing(device: str) -> Figures:
    """How far robot-walk moves in 20 s at zero command, over 100 episodes."""
    return stand("robot-walk")


def _section_bytes(elf: bytes) -> dict[str, int]:
    """Sums the sizes of a 32-bit ELF object's sections that are loaded, as flash and RAM."""
    writable, loaded = 0x1, 0x2
    (table,) = struct.unpack_from("<I", elf, 0x20)
    entry_size, entries = struct.unpack_from("<HH", elf, 0x2E)
    sizes = {"flash_bytes": 0, "static_ram_bytes": 0}
    for entry in range(entries):
        flags, size = struct.unpack_from("<8xI8xI", elf, table + entry * entry_size)
        if flags & loaded:
            sizes["static_ram_bytes" if flags & writable else "flash_bytes"] += size
    return sizes


def cortex_m4(device: str) -> Figures:
    """robot-rough's C export for a Cortex-M4F at -Os, without the C library's sinf."""
    policy = neuroevo.load("robot-rough")
    compiler = [*bundled_compiler().command, "-target", "thumb-linux-musleabihf", "-Os"]
    compiler += ["-mcpu=cortex_m4+vfp4d16sp", "-g0", "-fno-stack-protector", "-fno-pic"]
    with tempfile.TemporaryDirectory() as folder:
        source = neuroevo.export(policy, Path(folder, "walker.c"))
        with source.open("a") as file:
            file.write("policy_state state;\n")
        subprocess.run([*compiler, "-c", source, "-o", Path(folder, "walker.o")], check=True)
        subprocess.run([*compiler, "-S", source, "-o", Path(folder, "walker.s")], check=True)
        sizes = _section_bytes(Path(folder, "walker.o").read_bytes())
        assembly = Path(folder, "walker.s").read_text()
    saved = [line.count(",") + 1 for line in re.findall(r"\.v?save\s+\{.*\}", assembly)]
    frames = [int(size) for size in re.findall(r"\.pad\s+#(\d+)", assembly)]
    onboard = policy.task.onboard
    assert onboard and isinstance(policy.controller, Network)
    steps = onboard["observe"] + onboard["act"]
    products = sum(step[0] in ("multiply", "fma") for step in steps)
    return sizes | {
        "stack_bytes_at_most": sum(frames) + 8 * sum(saved),  # as if every function were active
        "multiply_adds": products + sum(a * b for a, b in pairwise(policy.controller.widths)),
    }
