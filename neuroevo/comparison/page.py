"""A comparison as one HTML page, with no script and nothing to fetch."""

from collections.abc import Sequence
from html import escape

from neuroevo.comparison.details import details_figure
from neuroevo.comparison.drawing import method_numbers
from neuroevo.comparison.groups import Group, by_task
from neuroevo.comparison.scores import Scores
from neuroevo.comparison.tables import (
    Table,
    aggregate_table,
    runs_table,
    settings_table,
    summary_table,
)
from neuroevo.system.console import printable
from neuroevo.system.numbers import return_text
from neuroevo.system.plotting import color, rendered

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
.formulas td:last-child { font: 13px/1.6 monospace; white-space: pre-wrap; overflow-wrap: anywhere }
.warning { background: #fff4d6; padding: .5rem .8rem; border-radius: 4px } \
.note { color: #666; font-size: .9em }
summary { cursor: pointer; margin: .3rem 0 }
</style>
<h1>Comparison of runs</h1>
"""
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


def _front(group: Group, expanded: bool) -> str:
    """Renders the Pareto front of the group's best run, from its best formula down."""
    with_fronts = [record for record in group.records if record.front]
    best_run = max(with_fronts, key=lambda record: record.front[-1]["eval_return"])
    table = [["nodes", "return", "formulas"]]
    for entry in reversed(best_run.front):
        formulas = "\n".join(map(printable, entry["formulas"]))
        table.append([str(entry["nodes"]), return_text(entry["eval_return"]), formulas])

    opening = "<details open>" if expanded else "<details>"
    summary = escape(f"{group.label}: its best run, {printable(str(best_run.path))}")
    return f"{opening}<summary>{summary}</summary>{_table(table, 'formulas')}</details>"


def _element(svg: bytes) -> str:
    """Strips the XML prologue from an SVG file, which leaves an <svg> element."""
    return svg[svg.index(b"<svg") :].decode()


def html_page(scores: Scores, figure: bytes, cautions: list[str]) -> str:
    """Renders the page. `figure` is the main figure as an SVG file."""
    groups = scores.groups
    numbers = method_numbers(groups)
    parts = [f'<p class="warning">Warning: {escape(caution)}</p>' for caution in cautions]
    parts.append(_element(figure))
    parts.append(
        _table(summary_table(scores), colors=[color(numbers[each.method]) for each in groups])
    )
    parts.append(f'<p class="note">{escape(scores.explanation)} {_NOTE}</p>')
    if scores.aggregates:
        colors = [color(numbers[each["method"]]) for each in scores.aggregates]
        parts.append(_table(aggregate_table(scores), colors=colors))

    settings = [settings_table(task, on_task) for task, on_task in by_task(groups).items()]
    if any(settings):
        parts.append("<h2>Settings that differ</h2>")
        parts += [_table(table) for table in settings if table]

    parts.append("<h2>Further plots</h2>")
    parts.append(_element(rendered(lambda: details_figure(scores), "svg")))

    with_fronts = [group for group in groups if any(record.front for record in group.records)]
    if with_fronts:
        parts.append("<h2>Formulas on the Pareto front</h2>")
        parts += [_front(group, expanded=index == 0) for index, group in enumerate(with_fronts)]

    parts.append("<h2>Runs</h2>")
    parts.append(_table(runs_table(scores)))
    parts.append("</html>\n")
    return _HEAD + "\n".join(parts)
