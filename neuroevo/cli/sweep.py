"""Train every combination of tasks, algorithms, settings and seeds."""

from typing import Any

from neuroevo.cli.flags import Parser

_SET_BY_THE_SWEEP = ("env", "algo", "seed", "device", "out", "processes", "wandb_name")


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo sweep ENV... --algo NAME... --seeds 0-4 [options]"
    parser.epilog = "Launched again, it skips finished runs and resumes the others."
    parser.add_argument("tasks", nargs="+", metavar="ENV")
    parser.add_argument(
        "--algo", nargs="+", metavar="NAME", help="algorithms, as for train [each task's default]"
    )
    parser.add_argument("--seeds", nargs="+", metavar="N|A-B", help="seeds and ranges of them [0]")
    parser.add_argument(
        "--grid",
        nargs="+",
        action="extend",
        metavar="KEY=[A,B]",
        help="values to try of any setting, as in 'sigma=[0.05, 0.1]' or 'env_args.g=[2, 10]'",
    )
    parser.add_argument(
        "--devices",
        nargs="+",
        metavar="DEVICE",
        help="one run at a time on each: cuda:0 cuda:1, or cpu cpu to share the cores [auto]",
    )
    parser.add_argument(
        "--out", metavar="DIR", help="holds TASK/ALGORITHM/[KEY=VALUE/]seedN [runs/sweep]"
    )
    parser.add_argument("--config", metavar="FILE", help="a TOML file of settings for every run")
    parser.add_run_settings(without=_SET_BY_THE_SWEEP)
    parser.add_algorithm_settings()


def run(tasks: list[str], **flags: Any) -> int:
    from neuroevo.sweeps.sweep import run_sweep

    board = run_sweep(tasks, **flags)
    print(board.final_table())
    return 1 if any(entry.state == "failed" for entry in board.entries) else 0
