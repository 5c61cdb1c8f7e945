"""Makes flags from settings. Values stay text here, and are read as a config file's are."""

import argparse
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

from neuroevo.errors import UserError, unknown
from neuroevo.settings.fields import Field, canonical_key, fields_of, flag, value_text
from neuroevo.settings.groups import GROUPS
from neuroevo.settings.layers import RUN_FIELDS, algorithm_fields


def _default_text(field: Field) -> str:
    return value_text(field.default)


def _defaults_by_algorithm(field: Field) -> str:
    """Says which algorithms have a setting of this name, and their defaults."""
    users: dict[str, list[str]] = {}
    for algo, variant in algorithm_fields()[field.name].items():
        users.setdefault(_default_text(variant), []).append(algo)
    parts = []
    for default, algos in users.items():
        names = ", ".join(algos)
        parts.append(f"{names}: {default}" if default else names)
    return "; ".join(parts)


def _merged_field(by_algorithm: dict[str, Field]) -> Field:
    """Merges the settings that share a name into one flag, with the choices of all."""
    fields = list(by_algorithm.values())
    choices = dict.fromkeys(choice for field in fields for choice in field.option.choices)
    return replace(fields[0], option=replace(fields[0].option, choices=tuple(choices)))


def _metavar(field: Field) -> str:
    if field.option.metavar:
        return field.option.metavar
    if field.option.choices:
        return "|".join(field.option.choices)
    return "X" if field.type is float else "N"


class Parser(argparse.ArgumentParser):
    """A parser that returns only the typed flags, since settings have other layers beneath."""

    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(
            f"neuroevo {command}",
            description=description,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        self._negative_number_matcher = re.compile(r"-\.?\d")  # argparse takes -2e2 for a flag

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")

    def add_run_settings(self, without: Collection[str] = ()) -> None:
        for title, group in GROUPS.items():
            self.add_settings(title, fields_of(group).values(), without)

    def add_algorithm_settings(self) -> None:
        fields = map(_merged_field, algorithm_fields().values())
        self.add_settings("algorithm", fields, RUN_FIELDS, _defaults_by_algorithm)

    def add_settings(
        self,
        title: str,
        fields: Iterable[Field],
        without: Collection[str] = (),
        describe_default: Callable[[Field], str] = _default_text,
    ) -> None:
        group = self.add_argument_group(title)
        for field in fields:
            if field.name in without:
                continue
            default = describe_default(field)
            text = f"{field.option.help} [{default}]" if default else field.option.help
            options: dict[str, Any] = {"help": text.replace("%", "%%"), "metavar": _metavar(field)}
            if field.is_list:
                options |= {"nargs": "+", "action": "extend"}
            elif field.type is bool:
                options |= {"nargs": "?", "const": "true", "metavar": "true|false"}
                negation = flag(f"no_{field.name}")
                group.add_argument(
                    negation, dest=field.name, action="store_false", help=argparse.SUPPRESS
                )
            group.add_argument(flag(field.name), **options)

    def _spelled(self, argument: str) -> str:
        """Spells a flag as the parser knows it, whatever its case, dashes or underscores."""
        name, equals, value = argument.partition("=")
        if not re.fullmatch(r"--\w[\w-]*", name):
            return argument
        known = flag(canonical_key(name))
        if known not in self._option_string_actions:
            raise unknown("flag", name, self._option_string_actions)
        return known + equals + value

    def read(self, arguments: Sequence[str]) -> dict[str, Any]:
        return vars(self.parse_args([self._spelled(argument) for argument in arguments]))
