"""Makes flags from settings. Values stay text here, and are read by the same code as a config file's."""

import argparse
import re
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from neuroevo.errors import UserError, unknown
from neuroevo.settings.fields import Field, canonical_key, flag, value_text


class Parser(argparse.ArgumentParser):
    """Gives only the flags that were typed, since settings have other layers beneath them."""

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

    def add_settings(
        self, title: str, fields: Iterable[Field], defaults: dict[str, str] | None = None
    ) -> None:
        group = self.add_argument_group(title)
        for field in fields:
            default = (defaults or {}).get(field.name, value_text(field.default))
            options: dict[str, Any] = {
                "help": (field.option.help + (f" [{default}]" if default else "")).replace(
                    "%", "%%"
                ),
                "metavar": field.option.metavar
                or "|".join(field.option.choices)
                or ("X" if field.type is float else "N"),
            }
            if field.is_list:
                options |= {"nargs": "+", "action": "extend"}
            elif field.type is bool:
                options |= {"nargs": "?", "const": "true", "metavar": "true|false"}
                group.add_argument(
                    flag(f"no_{field.name}"),
                    dest=field.name,
                    action="store_false",
                    help=argparse.SUPPRESS,
                )
            group.add_argument(flag(field.name), **options)

    def read(self, arguments: Sequence[str]) -> dict[str, Any]:
        spelled = []
        for argument in arguments:
            name, equals, value = argument.partition("=")
            if re.fullmatch(r"--\w[\w-]*", name):
                argument = flag(canonical_key(name)) + equals + value
                if flag(canonical_key(name)) not in self._option_string_actions:
                    raise unknown("flag", name, self._option_string_actions)
            spelled.append(argument)
        return vars(self.parse_args(spelled))
