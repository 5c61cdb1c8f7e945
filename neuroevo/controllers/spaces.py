"""Spaces turn observations into flat float32 inputs, and a controller's outputs into valid actions.

A space is built from a JSON description, so a policy runs without Gymnasium. Everything below this
docstring is copied into Python exports, so it must need NumPy alone.
"""

import abc
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

Description = dict[str, Any]

UNBOUNDED = 1e15  # envs often write "no limit" as the largest number of their type


MOST_VALUES = 2**26  # in a Box


class Space(abc.ABC):
    """The values that an observation or an action may take."""

    inputs: int  # length of a flattened value
    outputs: int  # controller outputs that choose a value

    def __init__(self, description: Description) -> None:
        self.description = description

    @abc.abstractmethod
    def flatten(self, value: Any, out: np.ndarray) -> None:
        """Writes the value into out [inputs]."""

    @abc.abstractmethod
    def decode(self, outputs: np.ndarray) -> Any:
        """The action for finite outputs that have been scaled by `bounds`."""

    def bounds(self) -> np.ndarray:
        """The scale, offset, low and high of each output, as [4, outputs].

        The scale and the offset map the range from -1 to 1 onto the space.
        """
        return np.repeat([[1.0], [0.0], [-np.inf], [np.inf]], self.outputs, 1)


class Box(Space):
    """An array of real or whole numbers, each between its own limits."""

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.shape = tuple(description["shape"])
        self.dtype = np.dtype(description["dtype"])
        self.inputs = int(np.prod(self.shape))
        if not 0 <= self.inputs <= MOST_VALUES or self.dtype.kind not in "biuf":
            raise ValueError(f"a Box of {self.dtype} cannot have the shape {self.shape}")
        self.outputs = self.inputs
        self.whole = self.dtype.kind != "f"
        self.low = self._limits("low")
        self.high = self._limits("high")

    def _limits(self, side: str) -> np.ndarray:
        """One side's limits [inputs], narrowed to what survives a cast from float64."""
        largest = 2.0**63 - 1024 if self.whole else min(float(np.finfo(self.dtype).max), 3e38)
        limits = np.array(self.description[side], np.float64)
        return np.broadcast_to(limits, self.inputs).clip(-largest, largest)

    def flatten(self, value: Any, out: np.ndarray) -> None:
        flat = np.asarray(value).reshape(-1)
        if len(flat) != self.inputs:
            raise ValueError(f"expected {self.inputs} numbers, got {len(flat)}")
        out[:] = flat

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        if self.whole:
            outputs = np.rint(outputs)
        action = np.minimum(np.maximum(outputs, self.low), self.high)
        return action.astype(self.dtype).reshape(self.shape)

    def bounds(self) -> np.ndarray:
        bounded = np.maximum(abs(self.low), abs(self.high)) < UNBOUNDED
        margin = 1.0 if self.whole else 0.0  # gives the two end values a full share after rounding
        scale = np.where(bounded, (self.high - self.low + margin) / 2, 1.0)
        offset = np.where(bounded, (self.high + self.low) / 2, np.clip(0.0, self.low, self.high))
        return np.stack([scale, offset, self.low, self.high])


class Choices(Space):
    """Discrete and MultiDiscrete.

    An observation is one-hot in each group. An action is the largest output of each group.
    """

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.counts = description["counts"]
        self.starts = description["starts"]
        if len(self.starts) != len(self.counts) or min(self.counts, default=1) < 1:
            raise ValueError("each choice needs a start, and a count from 1")
        self.edges = [0, *accumulate(self.counts)]
        self.inputs = self.edges[-1]
        self.outputs = self.inputs

    def flatten(self, value: Any, out: np.ndarray) -> None:
        out[:] = 0
        choices = np.ravel(value).tolist()
        groups = zip(choices, self.starts, self.counts, self.edges[:-1], strict=True)
        for choice, start, count, edge in groups:
            if not 0 <= choice - start < count:
                raise ValueError(f"{choice} is not from {start} to {start + count - 1}")
            out[edge + int(choice) - start] = 1

    def decode(self, outputs: np.ndarray) -> Any:
        if self.description["type"] == "Discrete":
            return self.starts[0] + int(outputs.argmax())
        chosen = [
            start + outputs[first:end].argmax()
            for start, (first, end) in zip(self.starts, pairwise(self.edges), strict=True)
        ]
        return np.array(chosen, self.description["dtype"]).reshape(self.description["shape"])


class Bits(Box):
    """MultiBinary: a bit is set where its output is positive."""

    def __init__(self, description: Description) -> None:
        super().__init__({**description, "dtype": "int8", "low": 0, "high": 1})

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs > 0).astype(self.dtype).reshape(self.shape)

    bounds = Space.bounds


class Text(Space):
    """Each place holds a character's index, or the number of characters once the text has ended."""

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.characters = description["characters"]
        self.inputs = description["max_length"]
        self.outputs = self.inputs * (len(self.characters) + 1)

    def flatten(self, value: Any, out: np.ndarray) -> None:
        out[:] = len(self.characters)
        out[: len(value)] = [self.characters.index(character) for character in value]

    def decode(self, outputs: np.ndarray) -> str:
        text = ""
        for place, scores in enumerate(outputs.reshape(self.inputs, -1)):
            if place < self.description["min_length"]:
                scores = scores[:-1]  # the text may not end yet
            choice = scores.argmax()
            if choice == len(self.characters):
                break
            text += self.characters[choice]
        return text


class Product(Space):
    """Tuple and Dict: the parts side by side."""

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.parts = [build_space(part) for part in description["parts"]]
        self.keys = description.get("keys", range(len(self.parts)))
        self.input_edges = [0, *accumulate(part.inputs for part in self.parts)]
        self.output_edges = [0, *accumulate(part.outputs for part in self.parts)]
        self.inputs = self.input_edges[-1]
        self.outputs = self.output_edges[-1]

    def flatten_part(self, index: int, value: Any, out: np.ndarray) -> None:
        first = self.input_edges[index]
        end = self.input_edges[index + 1]
        self.parts[index].flatten(value, out[first:end])

    def flatten(self, value: Any, out: np.ndarray) -> None:
        for index, key in enumerate(self.keys):
            self.flatten_part(index, value[key], out)

    def decode(self, outputs: np.ndarray) -> Any:
        values = tuple(
            part.decode(outputs[first:end])
            for part, (first, end) in zip(self.parts, pairwise(self.output_edges), strict=True)
        )
        if "keys" in self.description:
            return dict(zip(self.keys, values, strict=True))
        return values

    def bounds(self) -> np.ndarray:
        empty = np.zeros((4, 0))  # there may be no parts
        return np.concatenate([empty, *(part.bounds() for part in self.parts)], 1)


class OneOf(Product):
    """The first part is a Discrete that says which of the others holds the value."""

    def flatten(self, value: Any, out: np.ndarray) -> None:
        out[:] = 0
        index, content = value
        self.flatten_part(0, index, out)
        self.flatten_part(1 + int(index), content, out)

    def decode(self, outputs: np.ndarray) -> Any:
        index, *values = super().decode(outputs)
        return np.int64(index), values[index]


_SPACES: dict[str, type[Space]] = {
    "Box": Box,
    "Discrete": Choices,
    "MultiDiscrete": Choices,
    "MultiBinary": Bits,
    "Text": Text,
    "Tuple": Product,
    "Dict": Product,
    "OneOf": OneOf,
}


def build_space(description: Description) -> Space:
    return _SPACES[description["type"]](description)
