"""Declares settings as dataclass fields, and reads their values from flags, TOML or Python alike."""

import contextlib
import dataclasses
import math
import numbers
import os
import re
import tomllib
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from neuroevo.errors import UserError, unknown

_BOOLEANS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


@dataclasses.dataclass(frozen=True)
class Option:
    help: str
    metavar: str | None = None
    choices: Sequence[str] = ()
    low: float | None = None
    above: float | None = None
    high: float | None = None


def option(default: Any, help: str, metavar: str | None = None, **limits: Any) -> Any:
    """A dataclass field with its help text and its `choices`, or its `low`, `above` and `high` limits."""
    metadata = {"option": Option(help, metavar, **limits)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def value_text(value: Any) -> str:
    """A setting's value as a flag would give it."""
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def canonical_key(key: str) -> str:
    return (
        re.sub(r"[-\s]+", "_", key.strip().lower().lstrip("-"))
        .replace("normalis", "normaliz")
        .replace("optimis", "optimiz")
    )


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    type: Any  # without `| None`
    default: Any
    option: Option

    @property
    def is_list(self) -> bool:
        return typing.get_origin(self.type) in (tuple, dict)

    def read(self, value: Any) -> Any:
        """The value in this field's type, or an error that names the setting."""
        if value is None and self.default is None:
            return None
        if typing.get_origin(self.type) is dict:
            return self._table(value)
        if typing.get_origin(self.type) is tuple:
            return tuple(
                self._scalar(typing.get_args(self.type)[0], item) for item in _items(value)
            )
        return self._scalar(self.type, value)

    def _refuse(self, value: Any, wanted: str) -> UserError:
        return UserError(f"{flag(self.name)} {value!r} must be {wanted}")

    def _scalar(self, kind: type, value: Any) -> Any:
        if kind is bool:
            if str(value).strip().lower() not in _BOOLEANS:
                raise self._refuse(value, "true or false")
            return _BOOLEANS[str(value).strip().lower()]
        if kind is not str:
            return self._number(kind, value)
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(value, str | int) or isinstance(value, bool):
            raise self._refuse(
                value, "a path or a name" if self.option.metavar == "POLICY" else "text"
            )
        if not self.option.choices:
            return str(value).strip()
        choice = str(value).strip().lower().replace("_", "-")
        if choice not in self.option.choices:
            raise unknown(flag(self.name), str(value), self.option.choices)
        return choice

    def _number(self, kind: type, value: Any) -> int | float:
        wanted = "a whole number" if kind is int else "a number"
        try:
            exact = Decimal(str(value).strip().replace("\u2212", "-"))
        except InvalidOperation:
            raise self._refuse(value, wanted) from None
        if (
            not exact.is_finite()
            or not math.isfinite(exact)
            or (kind is int and exact != int(exact))
        ):
            raise self._refuse(value, wanted)
        number, limits = kind(exact), self.option
        if limits.low is not None and number < limits.low:
            raise self._refuse(number, f"at least {limits.low}")
        if limits.above is not None and number <= limits.above:
            raise self._refuse(number, f"above {limits.above}")
        if number > (high := 2**63 - 1 if limits.high is None else limits.high):
            raise self._refuse(number, f"at most {high}")
        return number

    def _table(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            words = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
            value = dict(self._assignment(word) for word in words)
        return {str(key): self._plain(key, item) for key, item in value.items()}

    def _assignment(self, word: Any) -> tuple[str, Any]:
        key, equals, text = str(word).partition("=")
        if not equals or not key.strip():
            raise self._refuse(word, "KEY=VALUE")
        # Python's True and False would otherwise arrive as text, and the text "False" is true.
        toml = text.lower() if text in ("True", "False") else text
        with contextlib.suppress(tomllib.TOMLDecodeError):
            return key.strip(), tomllib.loads(f"value = {toml}")["value"]
        return key.strip(), text

    def _plain(self, key: str, value: Any) -> Any:
        """The value as it will read back from config.toml, so that a resumed run sees the same."""
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, str) and value.startswith(("./", "../")) and Path(value).is_file():
            return str(
                Path(value).resolve()
            )  # so that `resume` and `replay` find it from any folder
        if isinstance(value, str | numbers.Real):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, list | tuple):
            return [self._plain(key, item) for item in value]
        if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
            return {name: self._plain(key, item) for name, item in value.items()}
        raise UserError(
            f"{flag(self.name)} {key}={value!r} cannot be saved with the run; "
            "use numbers, text, booleans, lists and tables, or pass an env factory"
        )


def _items(value: Any) -> list[Any]:
    """A list's items, however it was typed: 64 64, "64,64", "[64, 64]" or a lone 64."""
    if isinstance(value, str):
        return re.findall(r"[^\s,;\[\]()'\"]+", value)
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return [item for part in value for item in _items(part)]
    return [value]


def fields_of(settings: type) -> dict[str, Field]:
    fields = {}
    for field in dataclasses.fields(settings):
        if "option" in field.metadata:
            kind = (
                typing.get_args(field.type)[0]
                if isinstance(field.type, types.UnionType)
                else field.type
            )
            default = {} if field.default is dataclasses.MISSING else field.default
            fields[field.name] = Field(field.name, kind, default, field.metadata["option"])
    return fields


@dataclasses.dataclass(frozen=True)
class Settings:
    """A frozen dataclass whose `option` fields are converted and checked when it is made."""

    def __post_init__(self) -> None:
        for name, field in fields_of(type(self)).items():
            object.__setattr__(self, name, field.read(getattr(self, name)))
        self.check()

    def check(self) -> None:
        """Refuses combinations of values."""

    @classmethod
    def from_keywords(cls, values: Mapping[str, Any]) -> typing.Self:
        for name in values.keys() - fields_of(cls).keys():
            raise unknown("setting", name, fields_of(cls))
        return cls(**values)

    def values(self) -> dict[str, Any]:
        """The options that are set."""
        return {
            name: value
            for name in fields_of(type(self))
            if (value := getattr(self, name)) is not None
        }
