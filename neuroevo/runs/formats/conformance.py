"""Checks a file's JSON against the types of the schema."""

import functools
import types
import typing
from typing import Any

_hints = functools.cache(functools.partial(typing.get_type_hints, include_extras=True))


def require_conforming(value: Any, kind: Any, place: str) -> None:
    """Raises ValueError, and names the first `place` that has the wrong type or is missing."""
    if kind is Any:
        return
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin in (typing.Annotated, typing.NotRequired):
        require_conforming(value, arguments[-1], place)
        return
    if origin in (types.UnionType, typing.Union):  # the schema's only unions are with None
        if value is not None:
            require_conforming(value, arguments[0], place)
        return

    is_table = typing.is_typeddict(kind)
    json_type = dict if is_table else {tuple: list}.get(origin, origin or kind)
    if type(value) is not json_type and (type(value), json_type) != (int, float):
        raise ValueError(f"{place} is {value!r:.40}, and should be of type {json_type.__name__}")
    if json_type is int and abs(value) >= 2**63:
        raise ValueError(f"{place} is too large")

    parts: dict[Any, Any] = {}
    if is_table:
        missing = kind.__required_keys__ - value.keys()
        if missing:
            raise ValueError(f"{place} lacks {min(missing)}")
        parts = {name: hint for name, hint in _hints(kind).items() if name in value}
    elif origin is dict:
        parts = dict.fromkeys(value, arguments[1])
    elif origin is list:
        parts = dict.fromkeys(range(len(value)), arguments[0])
    elif origin is tuple:
        parts = dict(enumerate(arguments))
    for key, hint in parts.items():
        require_conforming(value[key], hint, f"{place}/{key}")
