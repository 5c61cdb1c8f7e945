"""Train every combination of tasks, algorithms and seeds."""

import re
from pathlib import Path
from typing import Any

from neuroevo.cli.flags import Parser
from neuroevo.cli.output import print_table
from neuroevo.errors import UserError
from neuroevo.runs.formats.config_file import read_config
from neuroevo.runs.metrics import read_metrics
from neuroevo.settings.layers import read_layer
from neuroevo.system.console import warn
from neuroevo.system.numbers import count_text, return_text
from neuroevo.system.resources import shipped_file

_OWN = ("env", "algo", "seed", "device", "out", "processes", "wandb_name")
MOST_SEEDS = 10_000  # in one range


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo sweep ENV... --algo NAME... --seeds 0-4 [options]"
    parser.epilog = "Launched again, it skips finished runs and resumes the others."
    parser.add_argument("tasks", nargs="+", metavar="ENV")
    parser.add_argument(
        "--algo", nargs="+", metavar="NAME", help="algorithms, as for train [each task's default]"
    )
    parser.add_argument("--seeds", nargs="+", metavar="N|A-B", help="seeds and ranges of them [0]")
    parser.add_argument(
        "--devices",
        nargs="+",
        metavar="DEVICE",
        help="one run at a time on each: cuda:0 cuda:1, or cpu cpu to share the cores [auto]",
    )
    parser.add_argument("--out", metavar="DIR", help="holds TASK/ALGORITHM/seedN [runs/sweep]")
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings for every run")
    parser.add_run_settings(without=_OWN)
    parser.add_algorithm_settings()


def _seeds(words: list[str]) -> list[int]:
    seeds: list[int] = []
    for word in re.split(r"[\s,]+", " ".join(words).strip(" ,")):
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", word)
        run = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if run.stop - run.start > MOST_SEEDS:
            raise UserError(f"--seeds {word} is more than the {MOST_SEEDS:,} that a range may have")
        if not run:
            raise UserError(f"--seeds {word!r} must be a number or a rising range, as in 0-4")
        seeds += run
    return list(dict.fromkeys(seeds))


def _table_row(folder: Path, state: str) -> list[str]:
    rows = read_metrics(folder)
    returns = [row["eval_return"] for row in rows if "eval_return" in row]
    steps = count_text(rows[-1]["env_steps"]) if rows else ""
    best = return_text(max(returns)) if returns else ""
    return [str(folder), state, steps, best]


def run(tasks: list[str], out: str | None = None, config: str | None = None, **flags: Any) -> int:
    algos = flags.pop("algo", [None])
    seeds: list[Any] = _seeds(flags.pop("seeds")) if "seeds" in flags else [None]
    file = read_config(shipped_file(Path(config).expanduser())) if config else {}
    named_devices = flags.pop("devices", [file.get("device", "auto")])
    devices = " ".join(named_devices).lower().replace(",", " ").split()
    out = out or file.get("out", "runs/sweep")
    if "wandb_name" in file:
        warn("a sweep names its W&B runs itself, so the config's wandb_name has no effect")
    from neuroevo.training.sweep import plan_sweep, run_sweep

    jobs = plan_sweep(tasks, algos, seeds, Path(out).expanduser(), file, read_layer(flags))
    states = run_sweep(jobs, devices)
    rows = [_table_row(job.folder, state) for job, state in zip(jobs, states, strict=True)]
    print_table([["run", "state", "env steps", "best held-out return"], *rows])
    return 1 if "failed" in states else 0
