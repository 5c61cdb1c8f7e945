"""Reads the lists that a sweep varies: its seeds, and the values of --grid."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from neuroevo.errors import UserError
from neuroevo.settings.fields import canonical_key, flag, value_text
from neuroevo.settings.layers import Layer, read_layer
from neuroevo.settings.resolve import TABLES

MOST_RUNS = 10_000  # of a sweep; each run's settings are checked before the first starts
MOST_NAME_LENGTH = 200  # of a folder; file systems allow 255 bytes
_SET_ELSEWHERE = {
    "env": "name the tasks before the flags",
    "out": "a sweep names its runs' folders itself",
    "wandb_name": "a sweep names its W&B runs itself",
}

Grid = dict[str, list[Any]]  # by a setting's name, or by TABLE.KEY for an entry of a table
Point = dict[str, Any]  # one value of each of a grid's settings


def point_name(point: Point) -> str:
    """Names a point's folder, as in sigma=0.1,hidden=64x64."""
    words = []
    for name, value in point.items():
        text = "x".join(map(str, value)) if isinstance(value, list | tuple) else value_text(value)
        words.append(re.sub(r"[^\w.=+-]+", "-", f"{name.rpartition('.')[2]}={text}"))
    name = ",".join(words)
    if len(name.encode()) > MOST_NAME_LENGTH:
        raise UserError(f"--grid would need a folder with too long a name: {name:.60}...")
    return name


def with_point(flags: Layer, point: Point) -> Layer:
    layer = dict(flags)
    for name, value in point.items():
        table, _, key = name.partition(".")
        layer[table] = layer.get(table, {}) | {key: value} if key else value
    return layer


def _at_most(values: Iterable[Any], what: str) -> list[Any]:
    """Lists the values, but stops as soon as they are too many."""
    listed = list(itertools.islice(values, MOST_RUNS + 1))
    if len(listed) > MOST_RUNS:
        raise UserError(f"{what} has more values than the {MOST_RUNS:,} runs that a sweep may have")
    return listed


def read_seeds(given: int | str | Iterable[int | str]) -> list[int]:
    """Parses seeds, given as numbers and as ranges such as 0-4."""
    words = [given] if isinstance(given, int | str) else _at_most(given, "--seeds")
    seeds: list[int] = []
    for word in re.split(r"[\s,]+", " ".join(map(str, words)).strip(" ,")):
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", word)
        run = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not run:
            raise UserError(f"--seeds {word!r} must be a number or a rising range, as in 0-4")
        seeds = _at_most(itertools.chain(seeds, run), "--seeds")
    return list(dict.fromkeys(seeds))


def _items(text: str) -> list[str]:
    """Splits "[a, [b, c]]" or "a, [b, c]" at its outermost commas."""
    items = [""]
    depth = 0
    for token in re.findall(r"\"[^\"]*\"|'[^']*'|.", text.strip(), re.DOTALL):
        if token in ("[", "(", "{"):
            depth += 1
        elif token in ("]", ")", "}"):
            depth -= 1
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    if depth:
        raise UserError(f"--grid has brackets that do not match in {text!r}")
    return [item.strip() for item in items if item.strip()]


def _typed_values(name: str, text: str) -> list[Any]:
    items = _items(text)
    if len(items) == 1 and items[0].startswith(("[", "(")):
        items = _items(items[0][1:-1])
    table, _, key = name.partition(".")
    if key:
        return [read_layer({table: f"{key}={item}"})[table][key] for item in items]
    return [item.strip("\"'") for item in items]


def _assignments(words: Iterable[str]) -> list[str]:
    """Joins again the unquoted lists that a shell has split at their spaces."""
    joined: list[str] = []
    for word in words:
        is_open = joined and joined[-1].count("[") > joined[-1].count("]")
        if joined and (is_open or "=" not in word or word.startswith("=")):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def _canonical_name(given: str) -> str:
    table, dot, key = given.strip().partition(".")
    name = canonical_key(table)
    if name in _SET_ELSEWHERE:
        raise UserError(f"--grid cannot vary {flag(name)}; {_SET_ELSEWHERE[name]}")
    if (name in TABLES) != bool(key):
        raise UserError(
            f"--grid {given!r} must be a setting, or one entry of a table as in env_args.KEY"
        )
    return name + dot + key


def _checked(name: str, values: Any) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        values = [values]
    values = _at_most(values, f"--grid {name}")
    table, _, key = name.partition(".")
    layers = [read_layer({table: {key: value} if key else value}) for value in values]
    if not layers or not all(layers):
        raise UserError(f"--grid {name} needs values, as in 'sigma=[0.05, 0.1]'")
    return [layer[table][key] if key else layer[table] for layer in layers]


def read_grid(given: Mapping[str, Any] | str | Iterable[str]) -> Grid:
    """Reads a grid from a mapping to lists, or from words such as 'sigma=[0.05, 0.1]'."""
    pairs = []
    if isinstance(given, Mapping):
        pairs = [(_canonical_name(name), values) for name, values in given.items()]
    else:
        for word in _assignments([given] if isinstance(given, str) else given):
            key, equals, text = word.partition("=")
            if not equals:
                raise UserError(f"--grid {word!r} must be KEY=[A, B], as in 'sigma=[0.05, 0.1]'")
            name = _canonical_name(key)
            pairs.append((name, _typed_values(name, text)))

    grid: Grid = {}
    for name, values in pairs:
        if name in grid:
            raise UserError(f"--grid has {name} twice")
        grid[name] = _checked(name, values)
    return grid


def points_of(grid: Grid) -> list[Point]:
    """Lists every combination of a grid's values. An empty grid has one point."""
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
