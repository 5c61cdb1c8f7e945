"""Continue a run from its checkpoint."""

from typing import Any

from neuroevo.cli.flags import Parser
from neuroevo.cli.train import summarize
from neuroevo.settings.layers import RUN_FIELDS
from neuroevo.settings.saved import RESUME_SETTINGS


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo resume DIR [options]"
    parser.epilog = "Stop rules count from the start of the run. New ones replace all of the old."
    parser.add_argument("folder", metavar="DIR", help="a run folder")
    parser.add_argument("--env", help="where the run's env is now, if its file or module has moved")
    parser.add_argument(
        "--env-args",
        nargs="+",
        action="extend",
        metavar="KEY=FILE",
        help="where a file of the env, such as its model, is now",
    )
    parser.add_argument(
        "--algo", metavar="FILE.py:CLASS", help="where your algorithm is now, if it has moved"
    )
    parser.add_argument(
        "--policy", metavar="MODULE:FACTORY", help="where your module's factory is now"
    )
    fields = [RUN_FIELDS[name] for name in RESUME_SETTINGS]
    parser.add_settings("what may change", fields, describe_default=lambda field: "")


def run(folder: str, **flags: Any) -> None:
    from neuroevo.api import resume

    summarize(resume(folder, **flags))
