"""A layer is one source of settings: a preset, a config file, or the flags."""

import functools
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from neuroevo.errors import UserError, unknown
from neuroevo.settings.config import Config
from neuroevo.settings.fields import Field, canonical_key, fields_of, read_choice
from neuroevo.settings.registry import ALGORITHMS, CONTROLLERS, OWN_ALGORITHM
from neuroevo.system.files import read_text
from neuroevo.system.user_code import UNNAMED, absolute_reference, short_name

# Settings by name. Under an algorithm's name is a layer that applies only to that algorithm.
Layer = dict[str, Any]

RUN_FIELDS = fields_of(Config)


@functools.cache
def algorithm_fields() -> dict[str, dict[str, Field]]:
    """For each name, the algorithms that have a setting of that name, each with its own field."""
    by_name: dict[str, dict[str, Field]] = {}
    for algo, row in (ALGORITHMS | {"FILE.py:CLASS": OWN_ALGORITHM}).items():
        for name, field in fields_of(row.settings).items():
            by_name.setdefault(name, {})[algo] = field
    return by_name


def _read_algorithm_setting(name: str, value: Any, algo: str | None) -> Any:
    """Outside an algorithm's table, a value passes if any algorithm takes it.

    The algorithm that is chosen in the end reads it again, with its own type and limits.
    """
    fields = algorithm_fields()[name]
    if algo in fields:
        return fields[algo].read(value)
    refusals = []
    for field in fields.values():
        try:
            return field.read(value)
        except UserError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _canonical_algo(algo: str) -> str:
    if ":" not in algo:
        if algo.endswith(".py"):
            raise UserError(f"name the algorithm's class too, as in --algo {algo}:MySearch")
        return read_choice("algo", algo, ALGORITHMS)
    for name, row in ALGORITHMS.items():
        public = f"neuroevo.algorithms:{short_name(row.implementation)}"
        if algo in (public, f"neuroevo.{row.implementation}"):
            return name
    return absolute_reference(algo)


def _canonical_policy(policy: str) -> str:
    if ":" in policy or policy == UNNAMED:
        return absolute_reference(policy)
    return read_choice("policy", policy, CONTROLLERS)


_CANONICAL: dict[str, Callable[[str], str]] = {
    "algo": _canonical_algo,
    "policy": _canonical_policy,
    "device": str.lower,
}


def _read_run_setting(name: str, value: Any) -> Any:
    value = RUN_FIELDS[name].read(value)
    return _CANONICAL[name](value) if name in _CANONICAL else value


def read_layer(values: Mapping[str, Any], algo: str | None = None) -> Layer:
    """Checks names and values, and puts both in their canonical form. None means not given.

    `algo` is the algorithm whose table this is, if it is one.
    """
    layer: Layer = {}
    for key, value in values.items():
        name = canonical_key(key)
        table = name.replace("_", "-")
        if name in layer or table in layer:
            raise UserError(f"{name} is set twice")
        if table in ALGORITHMS and isinstance(value, Mapping):
            layer[table] = read_layer(value, table)
        elif name not in RUN_FIELDS and name not in algorithm_fields():
            raise unknown("setting", key, [*RUN_FIELDS, *algorithm_fields()])
        elif value is None:
            continue
        elif name in RUN_FIELDS:
            layer[name] = _read_run_setting(name, value)
        else:
            layer[name] = _read_algorithm_setting(name, value, algo)
    return layer


def read_toml(path: Path, reader: Callable[[dict[str, Any]], Layer] = read_layer) -> Layer:
    """A file's layer. A mistake in it is reported with the file's name."""
    text = read_text(path)
    try:
        return reader(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, UserError) as error:
        raise UserError(f"{path}: {error}") from None
