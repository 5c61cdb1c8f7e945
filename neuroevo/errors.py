"""The two kinds of error that the command line reports without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in a setting, a file or a name. The command line exits with status 2."""


class TrainingError(RuntimeError):
    """A run that cannot go on, through no fault of its settings. The command line exits with status 1."""


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    """An error for a name that is not in `known`, with the nearest name or else the choices."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower, n=1)
    if nearest:
        return UserError(f"unknown {what} {name!r}; did you mean {by_lower[nearest[0]]}?")
    choices = f"; choose from {', '.join(by_lower.values())}" if 0 < len(by_lower) <= 24 else ""
    return UserError(f"unknown {what} {name!r}{choices}")


def missing_extra(what: str, extra: str) -> UserError:
    return UserError(
        f'{what} needs the {extra} extra; in a neuroevo checkout run: pip install ".[{extra}]"'
    )
