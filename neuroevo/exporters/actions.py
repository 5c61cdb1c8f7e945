"""An action as one flat array, for the exports that have no richer type."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from neuroevo.controllers.spaces import Bits, Box, Choices, Product, Space, Text
from neuroevo.controllers.task_info import TaskInfo

_LARGEST = 3e38  # just short of the largest float32


@dataclass(frozen=True)
class Part:
    """The outputs from `first` up to `end`, and how they become values of the flat action.

    clip: each output is clipped to its limits.
    round: each output is rounded, and then clipped.
    sign: each output gives 1 if it is positive, and otherwise 0.
    choice: all give one value, which is `start` plus the index of the largest.
    """

    kind: Literal["clip", "round", "sign", "choice"]
    first: int
    end: int
    start: int = 0  # the value of a choice's first output

    @property
    def outputs(self) -> range:
        return range(self.first, self.end)

    @property
    def values(self) -> int:
        """How many values it adds to the flat action."""
        return 1 if self.kind == "choice" else len(self.outputs)


def _product_parts(space: Product) -> list[Part]:
    parts = []
    for inner, offset in zip(space.parts, space.output_edges, strict=False):
        for part in parts_of(inner):
            parts.append(replace(part, first=part.first + offset, end=part.end + offset))
    return parts


def _text_parts(space: Text) -> list[Part]:
    """Makes a choice per character. Its last output ends the text, from `min_length` on."""
    width = len(space.characters) + 1
    parts = []
    for place in range(space.inputs):
        first = place * width
        end = first + width
        if place < space.description["min_length"]:
            end -= 1
        parts.append(Part("choice", first, end))
    return parts


def parts_of(space: Space) -> list[Part]:
    """Lists the parts of an action space, in the order of the flat action."""
    if isinstance(space, Product):
        return _product_parts(space)
    if isinstance(space, Text):
        return _text_parts(space)
    if isinstance(space, Choices):
        groups = zip(space.edges[:-1], space.edges[1:], space.starts, strict=True)
        return [Part("choice", first, end, start) for first, end, start in groups]
    if isinstance(space, Bits):
        return [Part("sign", 0, space.outputs)]
    if isinstance(space, Box) and space.whole:
        return [Part("round", 0, space.outputs)]
    return [Part("clip", 0, space.outputs)]


def limits(space: Space) -> np.ndarray:
    """Returns each output's low and high, as finite float32 [2, outputs].

    They are rounded inwards, so that both are valid actions.
    """
    _scale, _offset, low, high = space.bounds()
    exact = np.stack([low, high]).clip(-_LARGEST, _LARGEST)
    rounded = exact.astype(np.float32)
    inwards = np.array([[np.inf], [-np.inf]], np.float32)
    rounded_outwards = (rounded - exact) * np.sign(inwards) < 0
    is_interval = exact[0] < exact[1]
    return np.where(rounded_outwards & is_interval, np.nextafter(rounded, inwards), rounded)


def describe_actions(task: TaskInfo) -> list[str]:
    """Describes each value of the flat action in a line."""
    names = task.action_names
    low, high = limits(task.actions)
    lines = []
    for part in parts_of(task.actions):
        if part.kind == "choice":
            options = [f"{value} ({names[i]})" for value, i in enumerate(part.outputs, part.start)]
            lines.append("one of " + ", ".join(options))
        elif part.kind == "sign":
            lines += [f"{names[i]}: 0 or 1" for i in part.outputs]
        else:
            whole = "a whole number " if part.kind == "round" else ""
            lines += [f"{names[i]}: {whole}from {low[i]:g} to {high[i]:g}" for i in part.outputs]
    return lines
