"""Which measures an archive keeps, and where each is in a row of means."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.console import printable
from neuroevo.tasks.measures import EFFORT, MeasureLayout

Shapes = Mapping[str, tuple[int, ...]]


def _measure_of(given: str, shapes: Shapes) -> tuple[str, int | None]:
    """Reads NAME, or NAME/i for one element of a measure that is an array."""
    if given in shapes:
        return given, None
    element = re.fullmatch(r"(.+)/(\d+)", given)
    if not element or element[1] not in shapes:
        sizes = {name: int(np.prod(shape)) for name, shape in shapes.items()}
        listed = [f"{name} ({size} values)" if size > 1 else name for name, size in sizes.items()]
        raise UserError(printable(f"unknown measure {given!r}; this task has {', '.join(listed)}"))
    name, index = element[1], int(element[2])
    size = int(np.prod(shapes[name]))
    if index >= size:
        raise UserError(printable(f"there is no {given}: {name} has the elements 0 to {size - 1}"))
    return name, index


class Columns:
    """A row has the return, then all elements of the named measures and of the effort."""

    def __init__(self, named: Iterable[str], shapes: Shapes) -> None:
        """`shapes` has every measure that the task and the controller offer."""
        self._shapes = shapes
        kept = [*(_measure_of(each, shapes)[0] for each in named), EFFORT]
        self.layout = MeasureLayout({name: shapes[name] for name in kept})

    def find(self, named: Iterable[str]) -> dict[str, int]:
        """Returns the column of each element of these measures, by its name in the metrics."""
        places = self.layout.split(1 + np.arange(self.layout.width))
        found = {}
        for given in named:
            name, chosen = _measure_of(given, self._shapes)
            for index, column in enumerate(places[name].flat):
                if chosen in (None, index):
                    found[f"{name}/{index}" if places[name].ndim else name] = int(column)
        return found
