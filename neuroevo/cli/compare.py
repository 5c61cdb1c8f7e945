"""Compare runs in a table, a figure or a page."""

from typing import Any

from neuroevo.cli.flags import Parser
from neuroevo.cli.output import print_json
from neuroevo.comparison.settings import CompareSettings
from neuroevo.settings.fields import fields_of


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo compare DIR... [options]"
    parser.epilog = "Runs that differ only by seed form a group."
    parser.add_argument(
        "folders", nargs="+", metavar="DIR", help="run folders, or folders that hold some"
    )
    parser.add_argument(
        "--out",
        action="append",
        metavar="FILE",
        help="write a .pdf, .svg or .png figure, an .html page or a .csv table; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print the tables as JSON")
    parser.add_settings("what to compare", fields_of(CompareSettings).values())


def run(folders: list[str], json: bool = False, **flags: Any) -> None:
    from neuroevo.comparison.comparison import compare

    comparison = compare(folders, **flags)
    if json:
        print_json(comparison.as_dict())
    else:
        print(comparison)
