"""Declares settings as dataclass fields, and reads their values from flags, TOML or Python."""

import dataclasses
import functools
import math
import numbers
import os
import re
import tomllib
import types
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, NamedTuple

from neuroevo.errors import UserError, unknown

_TRUE = ("true", "yes", "on", "1")
_FALSE = ("false", "no", "off", "0")
_LARGEST = 2**63 - 1


class Condition(NamedTuple):
    """What must be so for a setting to have any effect."""

    holds: Callable[[Mapping[str, Any]], bool]  # of all of a run's settings, by name
    otherwise: str  # follows "has no effect"


@dataclasses.dataclass(frozen=True)
class Option:
    help: str
    metavar: str | None = None
    choices: Sequence[str] = ()
    low: float | None = None
    above: float | None = None
    high: float = _LARGEST
    when: Sequence[Condition] = ()  # none for a setting that always acts


def option(default: Any, help: str, metavar: str | None = None, **limits: Any) -> Any:
    """A dataclass field with its help text, and its `choices` or its `low`, `above` and `high`.

    `when` lists the conditions without which it has no effect.
    """
    metadata = {"option": Option(help, metavar, **limits)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=dict, metadata=metadata)
    return dataclasses.field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def value_text(value: Any) -> str:
    """A setting's value as a flag would give it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return " ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    return str(value)


def canonical_key(key: str) -> str:
    """Returns a setting's name in lower case, with underscores."""
    return re.sub(r"[-\s]+", "_", key.strip().lower().lstrip("-"))


def read_choice(name: str, value: str, choices: Iterable[str]) -> str:
    choice = value.strip().lower().replace("_", "-")
    if choice not in choices:
        raise unknown(flag(name), value, choices)
    return choice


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
            item_type = typing.get_args(self.type)[0]
            return tuple(self._scalar(item_type, item) for item in _items(value))
        return self._scalar(self.type, value)

    def _refuse(self, value: Any, wanted: str) -> UserError:
        return UserError(f"{flag(self.name)} {value!r} must be {wanted}")

    def _scalar(self, kind: Any, value: Any) -> Any:
        if kind is bool:
            return self._boolean(value)
        if kind is str:
            return self._text(value)
        return self._number(kind, value)

    def _boolean(self, value: Any) -> bool:
        word = str(value).strip().lower()
        if word not in _TRUE + _FALSE:
            raise self._refuse(value, "true or false")
        return word in _TRUE

    def _text(self, value: Any) -> str:
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if not isinstance(value, str | int) or isinstance(value, bool):
            wanted = "a path or a name" if self.option.metavar == "POLICY" else "text"
            raise self._refuse(value, wanted)
        if self.option.choices:
            return read_choice(self.name, str(value), self.option.choices)
        return str(value).strip()

    def _number(self, kind: Any, value: Any) -> int | float:
        wanted = "a whole number" if kind is int else "a number"
        try:
            exact = Decimal(str(value).strip().replace("\u2212", "-"))
        except InvalidOperation:
            raise self._refuse(value, wanted) from None
        if not exact.is_finite() or not math.isfinite(exact):
            raise self._refuse(value, wanted)
        if kind is int and exact != int(exact):
            raise self._refuse(value, wanted)

        number = kind(exact)
        limits = self.option
        if limits.low is not None and number < limits.low:
            raise self._refuse(number, f"at least {limits.low}")
        if limits.above is not None and number <= limits.above:
            raise self._refuse(number, f"above {limits.above}")
        if number > limits.high:
            raise self._refuse(number, f"at most {limits.high}")
        return number

    def _table(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            is_one_word = isinstance(value, str) or not isinstance(value, Iterable)
            words = [value] if is_one_word else value
            value = dict(self._assignment(word) for word in words)
        return {str(key): self._plain(key, item) for key, item in value.items()}

    def _assignment(self, word: Any) -> tuple[str, Any]:
        key, equals, text = str(word).partition("=")
        if not equals or not key.strip():
            raise self._refuse(word, "KEY=VALUE")
        try:
            return key.strip(), tomllib.loads(f"value = {_as_toml(text)}")["value"]
        except tomllib.TOMLDecodeError:
            return key.strip(), text

    def _plain(self, key: str, value: Any) -> Any:
        """The value as it will read back from config.toml, so that a resumed run sees the same."""
        if hasattr(value, "tolist"):
            value = value.tolist()
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        is_path = isinstance(value, str) and (key == "model" or value.startswith(("./", "../")))
        if is_path and os.path.isfile(value):  # noqa: PTH113 - Path raises for a model's long text
            return str(Path(value).resolve())  # `resume` and `replay` find it from any folder
        if isinstance(value, str | numbers.Real):
            return value
        if isinstance(value, list | tuple):
            return [self._plain(key, item) for item in value]
        if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
            return {name: self._plain(key, item) for name, item in value.items()}
        raise UserError(
            f"{flag(self.name)} {key}={value!r} cannot be saved with the run; "
            "use numbers, text, booleans, lists and tables, or set it in your own code"
        )


def _as_toml(text: str) -> str:
    """Python's True, False, .5, 5. and tuples of numbers would otherwise arrive as text."""
    if text in ("True", "False"):
        return text.lower()
    if not re.fullmatch(r"(?:[-+\d.eE_,\s()\[\]]|inf)+", text):
        return text
    bracketed = text.replace("(", "[").replace(")", "]")
    return re.sub(r"(?<=\d)\.(?!\d)", ".0", re.sub(r"(?<!\d)\.(?=\d)", "0.", bracketed))


def _items(value: Any) -> list[Any]:
    """A list's items, however it was typed: 64 64, "64,64", "[64, 64]" or a lone 64."""
    if isinstance(value, str):
        return re.findall(r"[^\s,;\[\]()'\"]+", value)
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        return [item for part in value for item in _items(part)]
    return [value]


@functools.cache
def _fields_of(settings: Any) -> dict[str, Field]:
    fields = {}
    for field in dataclasses.fields(settings):
        if "option" not in field.metadata:
            continue
        kind = field.type
        if isinstance(kind, types.UnionType):
            kind = typing.get_args(kind)[0]
        default = {} if field.default is dataclasses.MISSING else field.default
        fields[field.name] = Field(field.name, kind, default, field.metadata["option"])
    return fields


def fields_of(settings: Any) -> Mapping[str, Field]:
    """The options of a class of settings, by name."""
    return _fields_of(settings)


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
        strangers = values.keys() - fields_of(cls).keys()
        if strangers:
            raise unknown("setting", min(strangers), fields_of(cls))
        return cls(**values)

    def values(self) -> dict[str, Any]:
        """The options that are set."""
        every = {name: getattr(self, name) for name in fields_of(type(self))}
        return {name: value for name, value in every.items() if value is not None}
