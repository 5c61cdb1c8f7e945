"""The settings of a run that has begun: reading them again, and what a resume may change."""

import os
from collections.abc import Sequence

from neuroevo.errors import UserError
from neuroevo.settings.config import (
    Config,
    RankSettings,
)
from neuroevo.settings.fields import fields_of, flag
from neuroevo.settings.layers import Layer, read_layer
from neuroevo.settings.resolve import STOP_RULES, combine, without_stop_rules
from neuroevo.system.user_code import UNNAMED, short_name

RESUME_SETTINGS = (
    *STOP_RULES,
    "threads",
    "processes",
    "rank_timeout",
    "device",
    "logger",
    "log_every",
    "clip",
    "test_episodes",
    "checkpoint_every",
)


def resumed_config(saved: Layer, flags: Layer) -> Config:
    """A run's own settings, whatever its preset says by now. New stop rules replace all the old."""
    if flags.keys() & STOP_RULES:
        saved = without_stop_rules(saved)
    return combine({}, saved, flags)


def require_resumable_with(saved: Layer, changes: Layer, path: str) -> None:
    """Refuses changes that would make it another run. The user's files may have moved."""
    advice = f"start a new one with --init {path}"
    fixed = changes.keys() - {*RESUME_SETTINGS, "env", "env_args", "algo", "policy"}
    if fixed:
        raise UserError(f"{flag(min(fixed))} cannot change in a resumed run; {advice}")
    for key, value in changes.get("env_args", {}).items():
        before = saved.get("env_args", {}).get(key)
        if not saved or value == before:  # a new node has no saved settings yet
            continue
        if not isinstance(before, str) or not isinstance(value, str):
            raise UserError(
                f"--env-args {key} cannot change in a resumed run, as only a file's place can; "
                f"{advice}"
            )
        if not os.path.exists(value):  # noqa: PTH110 - Path raises for a long text
            raise UserError(f"--env-args {key} can only name a moved file, and {value} is none")
    for name, verb in (("env", "is on"), ("algo", "uses"), ("policy", "evolves")):
        was = short_name(saved.get(name, UNNAMED))
        now = short_name(changes.get(name, UNNAMED))
        if UNNAMED not in (was, now) and was != now:
            raise UserError(f"the run in {path} {verb} {was}, not {now}; {advice}")


def named_code(config: Config, names: Sequence[str]) -> dict[str, str]:
    """Names a run's own code to another process, which would not take a file's word for it."""
    references = {name: getattr(config, name) for name in names}
    return {
        name: reference
        for name, reference in references.items()
        if ":" in reference and not reference.startswith(UNNAMED)
    }


def rank_settings(layer: Layer) -> RankSettings:
    """The settings that are needed to meet the other ranks, who may hold the rest."""
    return RankSettings(**{name: layer[name] for name in layer.keys() & fields_of(RankSettings)})


def changed_settings(one: Layer, other: Layer) -> list[str]:
    """The settings that differ and that a resume could not change.

    A setting that is newer than a saved file has its default there. The files of an env and of an
    algorithm may have moved.
    """

    def fixed(layer: Layer) -> Layer:
        values = resumed_config(read_layer(layer), {}).flat()
        values["algo"] = short_name(values["algo"])
        values["policy"] = short_name(values["policy"])
        free = (*RESUME_SETTINGS, "env", "out")
        return {name: value for name, value in values.items() if name not in free}

    first = fixed(one)
    second = fixed(other)
    return sorted(name for name in first | second if first.get(name) != second.get(name))
