"""Evolve a policy for a task."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from neuroevo.cli.flags import Parser
from neuroevo.cli.output import print_formulas
from neuroevo.errors import TrainingError, UserError
from neuroevo.runs.front import FRONT, read_front
from neuroevo.settings.config import ALGORITHM_SETTINGS, Config
from neuroevo.settings.fields import fields_of, value_text
from neuroevo.settings.layers import FIELDS, read_layer
from neuroevo.system.console import counted
from neuroevo.system.numbers import count_text, duration_text, return_text

if TYPE_CHECKING:
    from neuroevo.api import Run


def _algorithm_defaults(name: str) -> str:
    """Which algorithms have a setting, and their defaults."""
    users: dict[str, list[str]] = {}
    for algo, settings in ALGORITHM_SETTINGS.items():
        if name in fields_of(settings):
            users.setdefault(value_text(fields_of(settings)[name].default), []).append(algo)
    return "; ".join(
        ", ".join(algos) + (f": {default}" if default else "") for default, algos in users.items()
    )


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo train ENV [options]"
    parser.epilog = (
        "Defaults are in brackets. A task's preset overrides them, then --config, then flags."
    )
    parser.add_argument("task", nargs="?", metavar="ENV", help=FIELDS["env"].option.help)
    parser.add_argument(
        "--config", metavar="FILE", help="a TOML file of settings, such as a run's config.toml"
    )
    parser.add_settings("run", fields_of(Config).values())
    own = [field for name, field in FIELDS.items() if name not in fields_of(Config)]
    parser.add_settings(
        "algorithm", own, {field.name: _algorithm_defaults(field.name) for field in own}
    )


def _short(path: Path) -> str:
    return shlex.quote(
        str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    )


def _program() -> str:
    """How to call this installation from the user's shell, which may not have its environment active."""
    installed = Path(sys.executable).with_name("neuroevo")
    on_path = shutil.which("neuroevo")
    if on_path and (not installed.exists() or os.path.samefile(on_path, installed)):  # noqa: PTH121
        return "neuroevo"
    return (
        _short(installed) if installed.exists() else f"{_short(Path(sys.executable))} -m neuroevo"
    )


def summarize(run: "Run") -> None:
    if run.rank:
        return
    row = run.last_row
    print(
        f"{run.stop_reason}: {counted(row['generation'], 'generation')}, {count_text(row['env_steps'])} env steps, "
        f"{duration_text(row['seconds'])}"
    )
    try:
        best = run.best
    except UserError as error:
        raise TrainingError(str(error)) from None
    print(
        f"best held-out return {return_text(best.details['eval_return'])}, in generation {best.details['generation']}"
    )
    print_formulas(best)
    if len(front := read_front(run.path)) > 1:
        sizes = ", ".join(
            f"{entry['nodes']}: {return_text(entry['eval_return'])}" for entry in front
        )
        print(f"returns by nodes, in {FRONT}: {sizes}")
    print(f"replay it with: {_program()} replay {_short(run.path)}")


def run(
    task: str | None = None, env: str | None = None, config: str | None = None, **flags: Any
) -> None:
    if task and env and task != env:
        raise UserError(f"two tasks are named: {task} and {env}")
    read_layer(flags)  # a mistyped value need not wait for torch to load
    from neuroevo.api import train

    summarize(train(task or env, config=config, **flags))
