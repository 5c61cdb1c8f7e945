"""The two kinds of error that the command line reports without a traceback."""

import difflib
from collections.abc import Iterable

MOST_LISTED_CHOICES = 24


class UserError(ValueError):
    """A mistake in a setting, a file or a name. The command line exits with status 2."""


class TrainingError(RuntimeError):
    """A run that cannot go on, through no fault of its settings.

    The command line exits with status 1.
    """


def unknown(what: str, name: str, known: Iterable[str]) -> UserError:
    """Makes an error for a name that is not `known`, with the nearest one or else the choices."""
    by_lowercase = {candidate.lower(): candidate for candidate in known}
    message = f"unknown {what} {name!r}"
    nearest = difflib.get_close_matches(name.lower(), by_lowercase, n=1)
    if nearest:
        message += f"; did you mean {by_lowercase[nearest[0]]}?"
    elif 0 < len(by_lowercase) <= MOST_LISTED_CHOICES:
        message += f"; choose from {', '.join(by_lowercase.values())}"
    return UserError(message)


def missing_extra(what: str, extra: str) -> UserError:
    """Makes an error for a feature that lacks its extra, with the install command."""
    return UserError(
        f'{what} needs the {extra} extra; in a neuroevo checkout run: pip install ".[{extra}]"'
    )
