"""Evolve a policy for a task."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from neuroevo.cli.flags import Parser
from neuroevo.cli.output import print_formulas
from neuroevo.errors import TrainingError, UserError
from neuroevo.run import Run, closing_lines
from neuroevo.runs.archive import ARCHIVE
from neuroevo.runs.policies import FRONT, read_front
from neuroevo.settings.layers import RUN_FIELDS, read_layer
from neuroevo.system.numbers import return_text


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo train ENV [options]"
    parser.epilog = (
        "Defaults are in brackets. A task's preset overrides them, then --config, then flags."
    )
    parser.add_argument("task", nargs="?", metavar="ENV", help=RUN_FIELDS["env"].option.help)
    parser.add_argument(
        "--config", metavar="FILE", help="a TOML file of settings, such as a run's config.toml"
    )
    parser.add_run_settings()
    parser.add_algorithm_settings()


def _short(path: Path) -> str:
    return shlex.quote(
        str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    )


def _program() -> str:
    """Says how to call this installation from a shell that may not have its environment active."""
    installed = Path(sys.executable).with_name("neuroevo")
    on_path = shutil.which("neuroevo")
    if on_path and (not installed.exists() or os.path.samefile(on_path, installed)):  # noqa: PTH121
        return "neuroevo"
    return (
        _short(installed) if installed.exists() else f"{_short(Path(sys.executable))} -m neuroevo"
    )


def summarize(run: Run) -> None:
    if run.rank:
        return
    print("\n".join(closing_lines(run)))
    try:
        best = run.best
    except UserError as error:
        raise TrainingError(str(error)) from None
    print_formulas(best)
    front = read_front(run.path)
    if len(front) > 1 and not (run.path / ARCHIVE).exists():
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
