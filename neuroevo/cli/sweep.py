"""Train every combination of tasks, algorithms and seeds."""

import re
from pathlib import Path
from typing import Any

from neuroevo.cli.flags import Parser
from neuroevo.cli.output import print_table
from neuroevo.errors import UserError
from neuroevo.runs.metrics import read_metrics
from neuroevo.settings.layers import FIELDS, read_file, read_layer
from neuroevo.system.numbers import count_text, return_text

_OWN = ("env", "algo", "seed", "device", "out", "processes", "wandb_name")


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo sweep ENV... --algo NAME... --seeds 0-4 [options]"
    parser.epilog = "Launched again, it skips finished runs and resumes the others."
    parser.add_argument("tasks", nargs="+", metavar="ENV")
    parser.add_argument(
        "--algo", nargs="+", metavar="NAME", help="algorithms [each task's default]"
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
    parser.add_settings(
        "every run's settings, as for train",
        [field for name, field in FIELDS.items() if name not in _OWN],
        dict.fromkeys(FIELDS, ""),
    )


def _seeds(words: list[str]) -> list[int]:
    seeds: list[int] = []
    for word in re.split(r"[\s,]+", " ".join(words).strip(" ,")):
        match = re.fullmatch(r"(\d+)(?:-(\d+))?", word)
        if not match or not 0 <= int(match[2] or match[1]) - int(match[1]) < 10_000:
            raise UserError(f"--seeds {word!r} must be a number or a rising range, as in 0-4")
        seeds += range(int(match[1]), int(match[2] or match[1]) + 1)
    return list(dict.fromkeys(seeds))


def run(tasks: list[str], out: str = "runs/sweep", config: str | None = None, **flags: Any) -> int:
    from neuroevo.training.sweep import plan_sweep, run_sweep

    algos, seeds, devices = (
        flags.pop("algo", [None]),
        _seeds(flags.pop("seeds", ["0"])),
        flags.pop("devices", ["auto"]),
    )
    jobs = plan_sweep(
        tasks,
        algos,
        seeds,
        Path(out).expanduser(),
        read_file(Path(config)) if config else {},
        read_layer(flags),
    )
    states = run_sweep(jobs, " ".join(devices).lower().replace(",", " ").split())
    table = [("run", "state", "env steps", "best held-out return")]
    for job, state in zip(jobs, states, strict=True):
        rows = read_metrics(job.folder)
        best = max((row["eval_return"] for row in rows if "eval_return" in row), default=None)
        table.append(
            (
                str(job.folder),
                state,
                count_text(rows[-1]["env_steps"]) if rows else "",
                "" if best is None else return_text(best),
            )
        )
    print_table(table)
    return int("failed" in states)
