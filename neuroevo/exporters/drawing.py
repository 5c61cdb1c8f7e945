"""A policy's trees as an SVG drawing, one under another."""

from dataclasses import dataclass
from html import escape

from neuroevo.controllers.policy import TreePolicy
from neuroevo.exporters.source import title
from neuroevo.system.console import printable
from neuroevo.trees.functions import ARITIES, BY_KIND, CONSTANT, VARIABLE
from neuroevo.trees.text import format_tree
from neuroevo.trees.tree import Tree

CHARACTER, PADDING, BOX, LEVEL, GAP, MARGIN = 7.9, 16, 24, 42, 8, 20  # pixels
_FILLS = {CONSTANT: "#fdf0d5", VARIABLE: "#dcecfb"}
_SIGNS = {"mul": "\u00d7", "sub": "\u2212", "div": "\u00f7", "pow": "^"}


@dataclass
class _Box:
    label: str
    fill: str
    depth: int
    children: list["_Box"]
    x: float = 0

    @property
    def width(self) -> float:
        return len(self.label) * CHARACTER + PADDING


def _laid_out(tree: Tree, names: tuple[str, ...]) -> tuple[list[_Box], float]:
    """Leaves stand side by side, and a parent above the middle of its children. Also gives the right edge."""
    boxes: list[_Box] = []
    vacancies: list[_Box] = []
    right = float(MARGIN)
    for node in tree:
        function, parent = BY_KIND.get(node.kind), vacancies.pop() if vacancies else None
        label = (
            _SIGNS.get(function.name, function.symbol or function.name)
            if function
            else format_tree((node,), names)
        )
        boxes.append(
            box := _Box(
                printable(label),
                _FILLS.get(node.kind, "#f1f1f1"),
                parent.depth + 1 if parent else 0,
                [],
            )
        )
        vacancies += [box] * ARITIES[node.kind]
        if parent:
            parent.children.append(box)
        if not function:
            slot = max(box.width, 4 * CHARACTER + PADDING)  # room for a function's name above it
            box.x, right = right + slot / 2, right + slot + GAP
    for box in reversed(boxes):
        box.x = (box.children[0].x + box.children[-1].x) / 2 if box.children else box.x
    return boxes, right


def svg_drawing(policy: TreePolicy) -> str:
    edges, shapes, top, width = [], [], MARGIN, 0.0
    for name, tree in zip(policy.task.action_names, policy.trees, strict=True):
        boxes, right = _laid_out(tree, policy.task.observation_names)
        root = _Box(printable(name), "#d8f0d8", -1, boxes[:1])
        root.x = max(boxes[0].x, MARGIN + root.width / 2)
        for box in (root, *boxes):
            y = top + (box.depth + 1) * LEVEL
            edges += [f"M{box.x:.1f} {y + BOX}L{child.x:.1f} {y + LEVEL}" for child in box.children]
            shapes.append(
                f'<rect x="{box.x - box.width / 2:.1f}" y="{y}" width="{box.width:.1f}" height="{BOX}" rx="7" '
                f'fill="{box.fill}" stroke="#777"/><text x="{box.x:.1f}" y="{y + 16.5}">{escape(box.label)}</text>'
            )
        top += (max(box.depth for box in boxes) + 1) * LEVEL + BOX + MARGIN
        width = max(width, right - GAP + MARGIN, root.x + root.width / 2 + MARGIN)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{top}" viewBox="0 0 {width:.0f} {top}" '
        f'font-family="monospace" font-size="13" text-anchor="middle">\n<title>{escape(title(policy))}</title>\n'
        f'<rect width="100%" height="100%" fill="white"/>\n<path d="{"".join(edges)}" stroke="#777"/>\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )
