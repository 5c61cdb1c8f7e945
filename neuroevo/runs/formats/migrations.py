"""Brings the content of an earlier format version up to date, one version at a time.

A migration works on the stored form alone, so it goes on working whatever becomes of the classes.
Files are migrated as they are read, and stay as they are on disk.
"""

import math
from collections.abc import Callable
from typing import Any, Literal

from neuroevo.errors import UserError
from neuroevo.runs.formats import schema
from neuroevo.runs.formats.schema import Stored

Kind = Literal["policy", "checkpoint", "config", "archive"]
Content = Stored[dict[str, Any]]  # a config is a header with no arrays


def _policy_header_1_to_2(header: dict[str, Any]) -> dict[str, Any]:
    """Keeps of a controller only the sizes that its kind has."""
    controller = header["controller"]
    own_size = {"tree": "capacity", "module": "parameters"}.get(controller["kind"], "hidden")
    names = ("kind", "inputs", "outputs", own_size)
    return header | {"controller": {name: controller[name] for name in names}}


def _policy_1_to_2(policy: Content) -> Content:
    return Stored(policy.arrays, _policy_header_1_to_2(policy.header))


def _standing_1_to_2(values: list[float]) -> dict[str, Any]:
    def measured(value: float) -> float | None:
        return value if math.isfinite(value) else None

    restarts, latest, to_beat, improved_in, at_last_migration = values
    return {
        "restarts": int(restarts),
        "latest": measured(latest),
        "to_beat": measured(to_beat),
        "started_in": 0,
        "improved_in": int(improved_in),
        "narrowings": 0,
        "at_last_migration": measured(at_last_migration),
        "retired": False,
    }


def _checkpoint_1_to_2(checkpoint: Content) -> Content:
    """Names the fields of `standing`, and moves the normalizer out of the search's state."""
    arrays = {}
    for name, array in checkpoint.arrays.items():
        name = name.replace("start/policy0/", "start/", 1)
        owner, _, rest = name.partition("/")
        if owner != "start" and rest == "state/normalizer":
            name = f"{owner}/normalizer"
        elif owner != "start" and rest.startswith("state/"):
            name = f"{owner}/search/{rest.removeprefix('state/')}"
        arrays[name] = array

    islands = []
    for index, policies in enumerate(checkpoint.header["policies"]):
        standing = _standing_1_to_2(arrays.pop(f"island{index}/search/standing").tolist())
        islands.append({"standing": standing, "policies": [*map(_policy_header_1_to_2, policies)]})
    starts = checkpoint.header["start"]
    start = _policy_header_1_to_2(starts[0]) if starts else None
    tasks = (policy["task"] for policies in checkpoint.header["policies"] for policy in policies)
    header = {"row": checkpoint.header["row"], "islands": islands, "start": start}
    return Stored(arrays, header | {"task": next(tasks, None), "settings": None})


def _is_a_runs_own(config: Content) -> bool:
    """Whether a run saved this config. One that a user wrote leaves most settings to the preset."""
    return {"algo", "policy", "checkpoint_every", "rank_timeout"} <= config.header.keys()


def _config_1_to_2(config: Content) -> Content:
    """Writes the newer settings into a run's config as they were then, or a preset would."""
    values = config.header
    if not _is_a_runs_own(config):
        return config
    then: dict[str, Any] = {"activation": "tanh", "inputs": [], "auto_restart": False}
    if values["algo"] == "gp":
        then["family_size"] = 1
    return Stored(config.arrays, then | values)


# The arguments with which robot/walk is the task that it was in format 2.
_WALK_2 = {
    "layout": "as-written",
    "stand": False,
    "history": 0,
    "penalties": 0,
    "latency_spread": 0,
    "damping_spread": 0,
    "payload": 0,
    "biped_speed": 0.25,
    "timestep": "model",
}


def _is_walker(task: dict[str, Any] | None) -> bool:
    """Whether a task's header is that of a Walk, or of a user's subclass."""
    if task is None:
        return False
    constants = task.get("onboard", {}).get("constants", ())
    return "default_pose" in constants or "command_forward" in task.get("observation_names", ())


def _task_2_to_3(task: dict[str, Any], has_walker: bool = False) -> dict[str, Any]:
    """Keeps a robot as it was trained. `task` may be its settings, which do not show a subclass."""
    arguments = task.get("env_args", {})
    then: dict[str, Any] = {}
    if task.get("env") in ("robot/walk", "robot/hover") and "model" in arguments:
        then["actuators"] = "simplified"
    if task.get("env") == "robot/walk":
        then |= _WALK_2
    elif has_walker or _is_walker(task):
        then["walk_defaults"] = {"actuators": "simplified", **_WALK_2}
    return task | {"env_args": then | arguments} if then else task


def _policy_header_2_to_3(header: dict[str, Any]) -> dict[str, Any]:
    return header | {"task": _task_2_to_3(header["task"])}


def _policy_2_to_3(policy: Content) -> Content:
    return Stored(policy.arrays, _policy_header_2_to_3(policy.header))


def _checkpoint_2_to_3(checkpoint: Content) -> Content:
    header = checkpoint.header
    changes = {
        "islands": [
            island | {"policies": [*map(_policy_header_2_to_3, island["policies"])]}
            for island in header["islands"]
        ],
        "start": header["start"] and _policy_header_2_to_3(header["start"]),
        "task": header["task"] and _task_2_to_3(header["task"]),
        "settings": header["settings"]
        and _task_2_to_3(header["settings"], _is_walker(header["task"])),
    }
    return Stored(checkpoint.arrays, header | changes)


def _config_2_to_3(config: Content) -> Content:
    return Stored({}, _task_2_to_3(config.header)) if _is_a_runs_own(config) else config


# For each version, how to get to the next. A kind that is not listed did not change.
MIGRATIONS: dict[int, dict[Kind, Callable[[Content], Content]]] = {
    1: {"policy": _policy_1_to_2, "checkpoint": _checkpoint_1_to_2, "config": _config_1_to_2},
    2: {"policy": _policy_2_to_3, "checkpoint": _checkpoint_2_to_3, "config": _config_2_to_3},
}


class TooNew(UserError):
    """A file of a format that this release does not know."""


def migrated(kind: Kind, version: int, content: Content) -> Content:
    newest = schema.FORMAT_VERSION
    if type(version) is not int or version < 1:
        raise UserError(f"format version {version!r:.40}, which no neuroevo writes")
    if version > newest:
        raise TooNew(
            f"format version {version}, and this neuroevo reads up to {newest}; upgrade neuroevo"
        )
    for step in range(version, newest):
        migration = MIGRATIONS.get(step, {}).get(kind)
        if migration:
            content = migration(content)
    return content
