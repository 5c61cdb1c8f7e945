"""A comparison as one HTML page, with no script and nothing to fetch."""

import shlex
from collections.abc import Sequence
from html import escape

import numpy as np

from neuroevo.comparison.details import details_figure
from neuroevo.comparison.drawing import method_styles
from neuroevo.comparison.groups import Group, by_task
from neuroevo.comparison.scores import Scores
from neuroevo.comparison.tables import (
    Table,
    aggregate_table,
    improvement_table,
    runs_table,
    settings_table,
    summary_table,
)
from neuroevo.controllers.policy_file import restore_policy
from neuroevo.errors import UserError
from neuroevo.runs.archive import SavedArchive, read_archive
from neuroevo.runs.archive_plot import archive_picture
from neuroevo.system.console import printable, warn
from neuroevo.system.numbers import return_text
from neuroevo.system.plotting import rendered

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>neuroevo: comparison of runs</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; \
max-width: 72rem; margin: 2rem auto;
       padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin: 2rem 0 .4rem }
svg { width: 100%; height: auto; margin-top: 1.5rem }
.scroll { overflow-x: auto }
.scroll + .scroll { margin-top: 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .25rem 1.2rem .25rem 0; \
border-bottom: 1px solid #e4e4e4 }
.scroll td { white-space: nowrap }
.archive { max-width: 48rem } .entries { max-height: 24rem; overflow: auto }
.entries td:last-child { font: 13px/1.6 monospace; white-space: pre-wrap; overflow-wrap: anywhere }
.warning { background: #fff4d6; padding: .5rem .8rem; border-radius: 4px } \
.note { color: #666; font-size: .9em }
summary { cursor: pointer; margin: .3rem 0 }
</style>
<h1>Comparison of runs</h1>
"""
MOST_ENTRIES = 1000  # in an archive's table
_NOTE = "The other columns are medians over a group's runs. The target is a validation return."


def _table_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>\n"


def _table(table: Table, css_class: str = "scroll", colors: Sequence[str] = ()) -> str:
    """Renders a table as HTML. With `colors`, each row starts with a square in its color."""
    heading, *body = table
    rows = [_table_row("th", [escape(cell) for cell in heading])]
    for index, row in enumerate(body):
        cells = [escape(cell) for cell in row]
        if colors:
            cells[0] = f'<span style="color:{colors[index]}">&#9632;</span> {cells[0]}'
        rows.append(_table_row("td", cells))
    return f'<div class="{css_class}"><table>{"".join(rows)}</table></div>'


def _entries_table(archive: SavedArchive) -> Table:
    table = [["entry", "return", *map(printable, archive.layout["measures"])]]
    for entry, (score, *measures) in enumerate(archive.values[:MOST_ENTRIES]):
        table.append([str(entry), return_text(score), *(f"{each:.3g}" for each in measures)])
    if archive.policy["controller"]["kind"] == "tree":
        table[0].append("formulas")
        for entry, row in enumerate(table[1:]):
            formulas = restore_policy(archive.stored_policy(entry)).named_formulas.values()
            row.append("\n".join(map(printable, formulas)))
    return table


def _archive(group: Group, expanded: bool) -> str:
    """Renders the heat map or the front of the group's best run, with its numbered entries."""
    run = max(group.records, key=lambda record: np.nan_to_num(record.best, nan=-np.inf))
    try:
        archive = read_archive(run.path)
    except UserError as error:
        warn(f"passing over an archive: {error}")
        return ""
    if not archive or not archive.layout["measures"]:
        return ""
    path = printable(str(run.path))
    command = escape(f"neuroevo replay {shlex.quote(path)} --entry N")
    listed = f" The first {MOST_ENTRIES:,} are listed." * (len(archive) > MOST_ENTRIES)
    return (
        f"<details{' open' * expanded}><summary>{escape(f'{group.label}: its best run, {path}')}"
        f'</summary><div class="archive">{_element(archive_picture(archive, "svg"))}</div>'
        f'<p class="note">Pick an entry by its number: <code>{command}</code>.{listed}</p>'
        f"{_table(_entries_table(archive), 'entries')}</details>"
    )


def _element(svg: bytes) -> str:
    """Strips the XML prologue from an SVG file, which leaves an <svg> element."""
    return svg[svg.index(b"<svg") :].decode()


def html_page(scores: Scores, figure: bytes, cautions: list[str]) -> str:
    """Renders the page. `figure` is the main figure as an SVG file."""
    groups = scores.groups
    styles = method_styles(groups)
    parts = [f'<p class="warning">Warning: {escape(caution)}</p>' for caution in cautions]
    parts.append(_element(figure))
    parts.append(
        _table(summary_table(scores), colors=[styles[each.method].color for each in groups])
    )
    parts.append(f'<p class="note">{escape(scores.explanation)} {_NOTE}</p>')
    if scores.aggregates:
        colors = [styles[each["method"]].color for each in scores.aggregates]
        parts.append(_table(aggregate_table(scores), colors=colors))

    if scores.improvements:
        parts.append(_table(improvement_table(scores, of_all_pairs=True)))

    settings = [settings_table(task, on_task) for task, on_task in by_task(groups).items()]
    if any(settings):
        parts.append("<h2>Settings that differ</h2>")
        parts += [_table(table) for table in settings if table]

    parts.append("<h2>Further plots</h2>")
    parts.append(_element(rendered(lambda: details_figure(scores), "svg")))

    archives: list[str] = []
    for group in groups:
        archives += filter(None, [_archive(group, expanded=not archives)])
    if archives:
        parts += ["<h2>Archives and Pareto fronts</h2>", *archives]

    parts.append("<h2>Runs</h2>")
    parts.append(_table(runs_table(scores)))
    parts.append("</html>\n")
    return _HEAD + "\n".join(parts)
