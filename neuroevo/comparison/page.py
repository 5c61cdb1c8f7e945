"""A comparison as one HTML page, with no script and nothing to fetch."""

from html import escape

from neuroevo.comparison.plots import color, picture
from neuroevo.comparison.records import Group
from neuroevo.comparison.tables import Table, runs_table, settings_table, summary_table
from neuroevo.system.console import printable
from neuroevo.system.numbers import return_text

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>neuroevo: comparison of runs</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 72rem; margin: 2rem auto;
       padding: 0 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin: 2rem 0 .4rem }
svg { width: 100%; height: auto; margin-top: 1.5rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid #e4e4e4 }
.scroll td { white-space: nowrap }
.formulas td:last-child { font: 13px/1.6 monospace; white-space: pre-wrap; overflow-wrap: anywhere }
.warning { background: #fff4d6; padding: .5rem .8rem; border-radius: 4px } .note { color: #666; font-size: .9em }
summary { cursor: pointer; margin: .3rem 0 }
</style>
<h1>Comparison of runs</h1>
"""


def _table(table: Table, style: str = "scroll", colored: bool = False) -> str:
    rows = ["".join(f"<th>{escape(cell)}</th>" for cell in table[0])]
    for index, row in enumerate(table[1:]):
        chip = f'<span style="color:{color(index)}">&#9632;</span> ' * colored
        rows.append(f"<td>{chip}" + "</td><td>".join(map(escape, row)) + "</td>")
    return (
        f'<div class="{style}"><table>'
        + "".join(f"<tr>{row}</tr>\n" for row in rows)
        + "</table></div>"
    )


def _front(group: Group) -> str:
    record = max(
        (each for each in group.records if each.front),
        key=lambda each: each.front[-1]["eval_return"],
    )
    rows = [
        [
            str(entry["nodes"]),
            return_text(entry["eval_return"]),
            "\n".join(map(printable, entry["formulas"])),
        ]
        for entry in reversed(record.front)
    ]
    summary = escape(f"{group.label}: its best run, {printable(str(record.path))}")
    return f"<details><summary>{summary}</summary>{_table([['nodes', 'return', 'formulas'], *rows], 'formulas')}</details>"


def html_page(groups: list[Group], cautions: list[str]) -> str:
    drawing = picture(groups, "svg").decode()
    parts = [f'<p class="warning">Warning: {escape(caution)}</p>' for caution in cautions]
    parts += [
        _table(summary_table(groups), colored=True),
        '<p class="note">Returns are on held-out episodes. Steps and times are medians over a group\'s runs.</p>',
        drawing[drawing.index("<svg") :],
    ]
    if len(settings := settings_table(groups)) > 1:
        parts += ["<h2>Settings that differ</h2>", _table(settings)]
    if fronts := [
        _front(group) for group in groups if any(record.front for record in group.records)
    ]:
        parts += [
            "<h2>Formulas on the Pareto front</h2>",
            fronts[0].replace("<details>", "<details open>"),
            *fronts[1:],
        ]
    return _HEAD + "\n".join([*parts, "<h2>Runs</h2>", _table(runs_table(groups)), "</html>\n"])
