"""An action as one flat array, for the exports that have no richer type."""

from dataclasses import dataclass, replace

import numpy as np

from neuroevo.controllers.controller import TaskInfo
from neuroevo.controllers.spaces import Bits, Box, Choices, Product, Space, Text


@dataclass(frozen=True)
class Part:
    """The outputs from `first` up to `end`. A choice makes one value of them; the other kinds one of each."""

    kind: str  # clip, round (and clip), sign or choice
    first: int
    end: int
    start: int = 0  # the value of a choice's first output

    @property
    def values(self) -> int:
        return 1 if self.kind == "choice" else self.end - self.first


def parts_of(space: Space) -> list[Part]:
    if isinstance(space, Product):
        return [
            replace(part, first=part.first + edge, end=part.end + edge)
            for inner, edge in zip(space.parts, space.output_edges, strict=False)
            for part in parts_of(inner)
        ]
    if isinstance(space, Choices):
        return [
            Part("choice", *each)
            for each in zip(space.edges, space.edges[1:], space.starts, strict=False)
        ]
    if isinstance(space, Text):  # the last output of a place ends the text, once it is long enough
        width, shortest = len(space.characters) + 1, space.description["min_length"]
        return [
            Part("choice", i * width, (i + 1) * width - (i < shortest)) for i in range(space.inputs)
        ]
    assert isinstance(space, Box)
    return [
        Part(
            "sign" if isinstance(space, Bits) else "round" if space.whole else "clip",
            0,
            space.outputs,
        )
    ]


def limits(space: Space) -> np.ndarray:
    """Each output's low and high as float32 [2, outputs], finite, and rounded inwards so that both are valid."""
    exact = space.bounds()[2:].clip(-3e38, 3e38)
    rounded, inwards = exact.astype(np.float32), np.array([[np.inf], [-np.inf]], np.float32)
    outside = ((rounded - exact) * np.sign(inwards) < 0) & (exact[0] < exact[1])
    return np.where(outside, np.nextafter(rounded, inwards), rounded)


def describe_actions(task: TaskInfo) -> list[str]:
    """A line for each value of the flat action."""
    names, (low, high), lines = task.action_names, limits(task.actions), []
    for part in parts_of(task.actions):
        places = range(part.first, part.end)
        if part.kind == "choice":
            lines.append(
                "one of " + ", ".join(f"{part.start + i - part.first} ({names[i]})" for i in places)
            )
        elif part.kind == "sign":
            lines += [f"{names[i]}: 0 or 1" for i in places]
        else:
            whole = "a whole number " * (part.kind == "round")
            lines += [f"{names[i]}: {whole}from {low[i]:g} to {high[i]:g}" for i in places]
    return lines
