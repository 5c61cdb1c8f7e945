"""Compare runs in a table, a picture or a page."""

from pathlib import Path

from neuroevo.cli.flags import Parser
from neuroevo.cli.output import print_json, print_table
from neuroevo.settings.layers import RUN_FIELDS
from neuroevo.system.console import say, warn
from neuroevo.system.files import output_path, write_atomically

MOST_COLUMNS = 8  # groups whose settings fit side by side


def add_arguments(parser: Parser) -> None:
    parser.usage = "neuroevo compare DIR... [options]"
    parser.epilog = "Runs that differ only by seed form a group."
    parser.add_argument(
        "folders", nargs="+", metavar="DIR", help="run folders, or folders that hold some"
    )
    parser.add_argument(
        "--out", metavar="FILE", help="also write plots, as .png or as one .html page"
    )
    parser.add_argument(
        "--target", metavar="RETURN", help="time runs to this [theirs, or what every group reached]"
    )
    parser.add_argument("--json", action="store_true", help="print the table as JSON")


def run(
    folders: list[str], out: str | None = None, target: str | None = None, json: bool = False
) -> None:
    from neuroevo.comparison.groups import cautions, group_records
    from neuroevo.comparison.reading import read_records
    from neuroevo.comparison.tables import settings_table, summary_table

    path = None if out is None else output_path(out, (".html", ".png"))
    goal = RUN_FIELDS["target"].read(target)
    groups = group_records(read_records([Path(folder).expanduser() for folder in folders]), goal)
    warnings = cautions(groups)
    for warning in warnings:
        warn(warning)
    if json:
        print_json({"groups": [group.summary() for group in groups], "warnings": warnings})
    else:
        print_table(summary_table(groups))
        settings = settings_table(groups)
        if len(settings) > 1:
            print()
            fits_across = len(groups) <= MOST_COLUMNS
            print_table(settings if fits_across else list(zip(*settings, strict=True)))
    if path:
        from neuroevo.comparison.page import html_page
        from neuroevo.comparison.plots import picture

        is_page = path.suffix.lower() == ".html"
        content = html_page(groups, warnings).encode() if is_page else picture(groups, "png")
        write_atomically(path, content)
        say(f"wrote {path}")
