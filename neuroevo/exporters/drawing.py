"""A policy's trees as an SVG drawing, one under another."""

from dataclasses import dataclass, field
from html import escape

from neuroevo.controllers.formulas import TreePolicy
from neuroevo.exporters.source import title
from neuroevo.system.console import printable
from neuroevo.trees.functions import ARITIES, BY_KIND, CONSTANT, VARIABLE
from neuroevo.trees.text import format_tree
from neuroevo.trees.tree import Node, Tree

# In pixels.
CHARACTER_WIDTH = 7.9
PADDING = 16  # of a box, left and right together
BOX_HEIGHT = 24
BASELINE = 16.5  # of a label, from the top of its box
LEVEL_HEIGHT = 42  # from the top of a box to the top of its children
GAP = 8  # between leaves
MARGIN = 20
LEAST_LEAF_WIDTH = 4 * CHARACTER_WIDTH + PADDING  # room for a function's name above it

_LEAF_FILLS = {CONSTANT: "#fdf0d5", VARIABLE: "#dcecfb"}
_FUNCTION_FILL = "#f1f1f1"
_ACTION_FILL = "#d8f0d8"
_SIGNS = {"mul": "\u00d7", "sub": "\u2212", "div": "\u00f7", "pow": "^"}


@dataclass
class _Box:
    label: str
    fill: str
    level: int = 0  # the action's name is at 0, and its tree's root at 1
    x: float = 0  # of its middle
    children: list["_Box"] = field(default_factory=list)

    @property
    def width(self) -> float:
        return len(self.label) * CHARACTER_WIDTH + PADDING


def _node_box(node: Node, names: tuple[str, ...]) -> _Box:
    function = BY_KIND.get(node.kind)
    if function:
        return _Box(_SIGNS.get(function.name, function.symbol or function.name), _FUNCTION_FILL)
    return _Box(printable(format_tree((node,), names)), _LEAF_FILLS[node.kind])


def _lay_out(action_name: str, tree: Tree, names: tuple[str, ...]) -> tuple[list[_Box], float]:
    """Returns a tree's boxes, each parent before its children, and their width with margins.

    Leaves stand side by side, each parent above the middle of its children, and the name on top.
    """
    heading = _Box(printable(action_name), _ACTION_FILL)
    boxes = []
    waiting_parents = [heading]  # each once for every child that it still lacks
    for node in tree:
        box = _node_box(node, names)
        parent = waiting_parents.pop()
        parent.children.append(box)
        box.level = parent.level + 1
        waiting_parents += [box] * ARITIES[node.kind]
        boxes.append(box)

    right = float(MARGIN)
    for box in boxes:
        if not box.children:
            slot = max(box.width, LEAST_LEAF_WIDTH)
            box.x = right + slot / 2
            right = right + slot + GAP
    for box in reversed(boxes):
        if box.children:
            box.x = (box.children[0].x + box.children[-1].x) / 2
    heading.x = max(boxes[0].x, MARGIN + heading.width / 2)

    width = max(right - GAP + MARGIN, heading.x + heading.width / 2 + MARGIN)
    return [heading, *boxes], width


def _shape(box: _Box, y: int) -> str:
    left = box.x - box.width / 2
    return (
        f'<rect x="{left:.1f}" y="{y}" width="{box.width:.1f}" height="{BOX_HEIGHT}" rx="7" '
        f'fill="{box.fill}" stroke="#777"/>'
        f'<text x="{box.x:.1f}" y="{y + BASELINE}">{escape(box.label)}</text>'
    )


def svg_drawing(policy: TreePolicy) -> str:
    edges = []
    shapes = []
    width = 0.0
    height = MARGIN
    for action_name, tree in zip(policy.tree_names, policy.trees, strict=True):
        boxes, tree_width = _lay_out(action_name, tree, policy.variable_names)
        for box in boxes:
            y = height + box.level * LEVEL_HEIGHT
            shapes.append(_shape(box, y))
            for child in box.children:
                edges.append(f"M{box.x:.1f} {y + BOX_HEIGHT}L{child.x:.1f} {y + LEVEL_HEIGHT}")
        width = max(width, tree_width)
        height += max(box.level for box in boxes) * LEVEL_HEIGHT + BOX_HEIGHT + MARGIN

    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        f'viewBox="0 0 {width:.0f} {height}" '
        'font-family="monospace" font-size="13" text-anchor="middle">'
    )
    lines = [
        opening,
        f"<title>{escape(title(policy))}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        f'<path d="{"".join(edges)}" stroke="#777"/>',
        *shapes,
        "</svg>",
    ]
    return "\n".join(lines) + "\n"
