"""The command line. A command imports torch only when it runs, so `--help` is quick."""

import os
import sys
from collections.abc import Sequence

from neuroevo.cli import (
    check,
    compare,
    distill,
    doctor,
    export,
    listing,
    replay,
    resume,
    sweep,
    train,
)
from neuroevo.cli.flags import Parser
from neuroevo.errors import TrainingError, UserError, unknown
from neuroevo.system.console import as_a_command
from neuroevo.system.resources import VERSION

COMMANDS = {
    "train": train,
    "resume": resume,
    "replay": replay,
    "compare": compare,
    "export": export,
    "distill": distill,
    "sweep": sweep,
    "check": check,
    "list": listing,
    "doctor": doctor,
}


def _dispatch(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] == "--version":
        print(f"neuroevo {VERSION}")
        return 0
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        rows = "".join(f"  {name:<9}{command.__doc__}\n" for name, command in COMMANDS.items())
        print(f"usage: neuroevo COMMAND [options]\n\n{rows}")
        print("`neuroevo COMMAND --help` lists a command's options.")
        return 0 if arguments else 2
    if arguments[0] not in COMMANDS:
        raise unknown("command", arguments[0], COMMANDS)
    command = COMMANDS[arguments[0]]
    parser = Parser(arguments[0], command.__doc__)
    command.add_arguments(parser)
    with as_a_command():
        return command.run(**parser.read(arguments[1:])) or 0


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        status = _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        # This keeps Python from complaining again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, TrainingError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    return status
