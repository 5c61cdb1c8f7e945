"""Builds a Config from its layers: defaults, the task's preset, a config file, then flags."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from neuroevo.controllers.formula_file import is_formula_file
from neuroevo.controllers.policy_file import load
from neuroevo.errors import UserError, unknown
from neuroevo.settings.config import (
    ALGORITHM_SETTINGS,
    BUILT_IN_POLICIES,
    STOP_RULES,
    TREE_ALGORITHMS,
    Config,
)
from neuroevo.settings.fields import Field, canonical_key, fields_of, flag
from neuroevo.system.console import warn
from neuroevo.system.files import FORMAT_VERSION, read_text
from neuroevo.system.resources import data_folder
from neuroevo.system.user_code import UNNAMED, absolute_reference

Layer = dict[
    str, Any
]  # settings by name, and by algorithm name a table of settings for that algorithm

DEFAULT_STOP = {"generations": 300}
RESUME_SETTINGS = (
    *STOP_RULES,
    "threads",
    "processes",
    "rank_timeout",
    "device",
    "logger",
    "log_every",
    "clip",
    "checkpoint_every",
)

FIELDS: dict[str, Field] = dict(fields_of(Config))
for _settings in ALGORITHM_SETTINGS.values():
    FIELDS |= {name: field for name, field in fields_of(_settings).items() if name not in FIELDS}


def read_layer(values: Mapping[str, Any]) -> Layer:
    """Checks names and values, and puts both in their canonical form. None means not given."""
    layer: Layer = {}
    for key, value in values.items():
        name = canonical_key(key)
        algo = name.replace("_", "-")
        if name in layer or algo in layer:
            raise UserError(f"{name} is set twice")
        if algo in ALGORITHM_SETTINGS and isinstance(value, Mapping):
            layer[algo] = read_layer(value)
        elif name not in FIELDS:
            raise unknown("setting", key, FIELDS)
        elif value is not None:
            layer[name] = FIELDS[name].read(value)
    if "device" in layer:
        layer["device"] = layer["device"].lower()
    if ":" in layer.get("policy", ""):
        layer["policy"] = absolute_reference(layer["policy"])
    elif layer.get("policy", UNNAMED) != UNNAMED:
        if layer["policy"].lower() not in BUILT_IN_POLICIES:
            raise unknown("--policy", layer["policy"], BUILT_IN_POLICIES)
        layer["policy"] = layer["policy"].lower()
    return layer


def read_file(path: Path) -> Layer:
    text = read_text(path)
    try:
        values = tomllib.loads(text)
        version = values.pop("format_version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise UserError(
                f"format version {version}, and this neuroevo reads up to {FORMAT_VERSION}; upgrade neuroevo"
            )
        return read_layer(values)
    except (tomllib.TOMLDecodeError, UserError) as error:
        raise UserError(f"{path}: {error}") from None


def to_toml(config: Config) -> str:
    values = {name: value for name, value in config.flat().items() if name != "out"}
    return tomli_w.dumps({"format_version": FORMAT_VERSION, **values})


def presets() -> dict[str, Path]:
    """By task. A file name has -- where its task has a slash."""
    return {
        path.stem.replace("--", "/"): path for path in sorted(data_folder("envs").glob("*.toml"))
    }


def read_preset(env: str, variant: str = "cpu") -> Layer:
    """Empty if the task has none. The `gpu` variant is laid over the preset and over each algorithm's table in it."""
    preset = read_file(presets()[env]) if env in presets() else {}
    if variant == "cpu":
        return preset
    tables = tomllib.loads(read_text(data_folder("envs") / "gpu" / "sizes.toml"))
    larger = read_layer(tables["default"] | tables.get(env, {}))
    return {
        name: value | larger if name in ALGORITHM_SETTINGS else value
        for name, value in preset.items()
    } | larger


def _choose_algorithm(layers: list[Layer]) -> str:
    """The last word wins, and asking for trees or for a network is a word on the algorithm."""
    algo = neural = Config.algo
    for layer in layers:
        if "algo" in layer:
            algo = layer["algo"]
        elif "policy" in layer:
            algo = (
                neural if layer["policy"] != "tree" else algo if algo in TREE_ALGORITHMS else "gp"
            )
        neural = neural if algo in TREE_ALGORITHMS else algo
    return algo


def _overlaid(below: Layer, layer: Layer) -> Layer:
    """Hidden widths on top of a linear policy ask for an MLP."""
    widened = {"policy": "mlp"} if layer.get("hidden") and below.get("policy") == "linear" else {}
    return below | widened | layer


def combine(preset: Layer, file: Layer, flags: Layer) -> Config:
    algo = _choose_algorithm([preset, file, flags])
    preset, file, flags = (_overlaid(layer, layer.get(algo, {})) for layer in (preset, file, flags))
    if any(rule in file or rule in flags for rule in STOP_RULES):
        preset = without_stop_rules(preset)

    values: Layer = {"policy": "tree" if algo in TREE_ALGORITHMS else Config.policy}
    for layer in (preset, file, flags):
        inherited, values = values["policy"], _overlaid(values, layer)
        overruled = layer is not flags and (layer is preset or "algo" in flags or "policy" in flags)
        if overruled and (values["policy"] == "tree") != (algo in TREE_ALGORITHMS):
            values["policy"] = inherited
    values["env_args"] = (
        preset.get("env_args", {}) | file.get("env_args", {}) | flags.get("env_args", {})
    )
    if values["policy"] not in BUILT_IN_POLICIES and "normalize" not in file | flags:
        values["normalize"] = (
            False  # a user's module was made, and perhaps trained, for raw observations
        )
    if not any(rule in values for rule in STOP_RULES):
        values |= DEFAULT_STOP

    own, common = fields_of(ALGORITHM_SETTINGS[algo]), fields_of(Config)
    meant = flags | (file if file.get("algo", algo) == algo else {})
    if unused := [
        name for name in meant if name in FIELDS and name not in own and name not in common
    ]:
        warn(f"--algo {algo} has no use for {', '.join(map(flag, unused))}")
    if "hidden" in flags and values["policy"] not in ("mlp", "recurrent"):
        warn(f"--policy {values['policy']} has no use for --hidden")
    algorithm = ALGORITHM_SETTINGS[algo](**{name: values[name] for name in own if name in values})
    values["algo"] = algo
    return Config(**{name: values[name] for name in common if name in values}, algorithm=algorithm)


def without_stop_rules(layer: Layer) -> Layer:
    return {name: value for name, value in layer.items() if name not in STOP_RULES}


def _differ(env: str | None, other: str | None) -> bool:
    return bool(
        env and other and env.rpartition(":")[2].lower() != other.rpartition(":")[2].lower()
    )


def _controller_of(init: str) -> Layer:
    """The settings that give a run the controller of the policy that it starts from."""
    if is_formula_file(init):
        return {"policy": "tree"}
    start = load(init)
    layer: Layer = {"policy": start.kind} | (
        {"hidden": start.controller.hidden} if start.controller.hidden else {}
    )
    return layer | (
        {"normalize": start.details["normalize"]} if "normalize" in start.details else {}
    )


def new_config(flags: Layer, file: Layer) -> Config:
    """The settings of a new run. The layers' `env` must be the task's exact name."""
    preset = read_preset(
        flags.get("env") or file.get("env", ""), (file | flags).get("preset", Config.preset)
    )
    if flags.get("preset") == "gpu":
        warn("--preset gpu is untuned: its sizes have not run on a GPU")
    if init := flags.get("init", file.get("init")):
        file = _controller_of(init) | file
    if "max_episode_steps" in file.keys() - flags.keys() and _differ(
        flags.get("env"), file.get("env")
    ):
        warn(
            f"the config's limit of {file['max_episode_steps']} steps, set for {file['env']}, applies here too"
        )
    return combine(preset, file, flags)


def resumed_config(saved: Layer, flags: Layer) -> Config:
    """A run's own settings, whatever today's preset says. New stop rules replace all of the old."""
    return combine({}, without_stop_rules(saved) if flags.keys() & STOP_RULES else saved, flags)


def changed_settings(one: Layer, other: Layer) -> list[str]:
    """Those that a resume could not change. A setting that is newer than a saved file has its default there."""
    first, second = (resumed_config(read_layer(layer), {}).flat() for layer in (one, other))
    names = (first.keys() | second.keys()) - {
        *RESUME_SETTINGS,
        "env",
        "out",
    }  # an env's file may have moved
    return sorted(name for name in names if first.get(name) != second.get(name))
