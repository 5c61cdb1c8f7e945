"""Fused MuJoCo on real robots, from the models that MuJoCo Playground installs."""

import functools
import importlib.util
import os
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any
from unittest import mock

import mujoco
import numpy as np

import neuroevo
from benchmarks.measure import Figures, Pair, training_rate
from benchmarks.mujoco_tasks import LINEAR
from neuroevo.evaluation.check.checking import BareModel, check, check_model
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.robots.loading import drop_missing_assets

FEET_ONLY = {"Go1": "go1", "Berkeley Humanoid": "berkeley_humanoid", "G1": "g1"}
ON_ROUGH_GROUND = FEET_ONLY | {"T1": "t1"}
HUMANOIDS = ("Humanoid-v5", "HumanoidStandup-v5")
STATES = 2000


def _playground_folder() -> Path:
    spec = importlib.util.find_spec("mujoco_playground")
    if spec is None or spec.origin is None:
        raise SystemExit("the robots come with MuJoCo Playground; install the jax extra")
    return Path(spec.origin).parent / "_src"


def feet_only_file(robot: str, terrain: str = "flat") -> Path:
    folder = _playground_folder() / "locomotion" / ON_ROUGH_GROUND[robot] / "xmls"
    return folder / f"scene_mjx_feetonly_{terrain}_terrain.xml"


def feet_only(robot: str, terrain: str = "flat") -> mujoco.MjModel:
    """Without the meshes and textures that are only drawn, and are not installed."""
    spec = mujoco.MjSpec.from_file(str(feet_only_file(robot, terrain)))
    for field in spec.hfields:  # its path goes through the meshes' folder, which may not exist
        field.file = str(feet_only_file(robot).parent / "assets" / Path(field.file).name)
    for geom in list(spec.geoms):
        if geom.type == mujoco.mjtGeom.mjGEOM_MESH:
            spec.delete(geom)
    for mesh in list(spec.meshes):
        spec.delete(mesh)
    drop_missing_assets(spec)
    return spec.compile()


def dm_control_files() -> list[Path]:
    return sorted((_playground_folder() / "dm_control_suite" / "xmls").glob("*.xml"))


class Runner(BareModel):
    """Moves along x, until its base is below half of its first height."""

    def healthy(self, xp: Any, data: Any) -> Array:
        return xp.greater(data.qpos[:, 2], 0.5 * self.model.key_qpos[0, 2])


def robot_errors(device: str) -> Figures:
    """Errors in qvel after one control step, against MuJoCo with a converged solver."""
    findings = [check_model(feet_only(robot), robot, STATES) for robot in FEET_ONLY]
    findings += [
        check_model(feet_only(robot, "rough"), f"{robot}, rough", STATES)
        for robot in ON_ROUGH_GROUND
    ]
    findings += [check(env, {}, STATES) for env in HUMANOIDS]
    findings += [check(str(path), {}, STATES) for path in dm_control_files()]
    return {
        Path(each.name).name: asdict(each.agreement)
        if each.agreement
        else list(map(str, each.blockers))
        for each in findings
    }


def training_rates(env: Any, device: str) -> Figures:
    """The first compile is timed with an empty cache."""
    settings = LINEAR | {"population": 128}
    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, NEUROEVO_CACHE=cache):
        began = time.perf_counter()
        with neuroevo.Evaluator(env, policy="linear", sim="fused", device=device) as evaluator:
            evaluator(np.zeros((1, evaluator.parameters)))
        compile_seconds = time.perf_counter() - began
    ours = training_rate(env, 3, sim="fused", device=device, **settings)
    theirs = training_rate(env, 3, sim="mujoco", max_episode_steps=60, **settings)
    return Pair(ours, theirs).figures("mujoco") | {"compile_seconds": compile_seconds}


def robots(device: str) -> Figures:
    """Fused robots against --sim mujoco, with 128 members and a linear policy."""
    envs: dict[str, Any] = {name: functools.partial(Runner, feet_only(name)) for name in FEET_ONLY}
    envs |= {env: env for env in HUMANOIDS}
    return {name: training_rates(env, device) for name, env in envs.items()}
