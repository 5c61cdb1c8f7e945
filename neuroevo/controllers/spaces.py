"""Observation and action spaces: values to flat float32 inputs, and a controller's outputs to valid actions.

A space is built from a JSON description, and this module needs only NumPy, so a policy runs without Gymnasium.
"""

import abc
from itertools import accumulate
from typing import Any

import numpy as np

Description = dict[str, Any]

UNBOUNDED = 1e15  # envs often write "no limit" as the largest number of their type


class Space(abc.ABC):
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
        """Scale, offset, low and high of each output, as [4, outputs]. They take -1 to 1 onto the space."""
        return np.repeat([[1.0], [0.0], [-np.inf], [np.inf]], self.outputs, 1)


class Box(Space):
    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.shape, self.dtype = tuple(description["shape"]), np.dtype(description["dtype"])
        self.inputs = self.outputs = int(np.prod(self.shape))
        self.whole = self.dtype.kind != "f"
        # The limits are narrowed to what survives a cast from float64.
        largest = 2.0**63 - 1024 if self.whole else min(float(np.finfo(self.dtype).max), 3e38)
        self.low, self.high = (
            np.broadcast_to(np.array(description[side], np.float64), self.inputs).clip(
                -largest, largest
            )
            for side in ("low", "high")
        )

    def flatten(self, value: Any, out: np.ndarray) -> None:
        flat = np.asarray(value).reshape(-1)
        if len(flat) != self.inputs:
            raise ValueError(f"expected {self.inputs} numbers, got {len(flat)}")
        out[:] = flat

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        action = np.minimum(
            np.maximum(np.rint(outputs) if self.whole else outputs, self.low), self.high
        )
        return action.astype(self.dtype).reshape(self.shape)

    def bounds(self) -> np.ndarray:
        bounded = np.maximum(abs(self.low), abs(self.high)) < UNBOUNDED
        scale = np.where(bounded, (self.high - self.low + self.whole) / 2, 1.0)
        offset = np.where(bounded, (self.high + self.low) / 2, np.clip(0.0, self.low, self.high))
        return np.stack([scale, offset, self.low, self.high])


class Choices(Space):
    """Discrete and MultiDiscrete: one-hot as an observation, the largest output of each group as an action."""

    def __init__(self, description: Description) -> None:
        super().__init__(description)
        self.counts, self.starts = description["counts"], description["starts"]
        self.edges = [0, *accumulate(self.counts)]
        self.inputs = self.outputs = self.edges[-1]

    def flatten(self, value: Any, out: np.ndarray) -> None:
        out[:] = 0
        for choice, start, count, edge in zip(
            np.ravel(value).tolist(), self.starts, self.counts, self.edges[:-1], strict=True
        ):
            if not 0 <= choice - start < count:
                raise ValueError(f"{choice} is not from {start} to {start + count - 1}")
            out[edge + int(choice) - start] = 1

    def decode(self, outputs: np.ndarray) -> Any:
        if self.description["type"] == "Discrete":
            return self.starts[0] + int(outputs.argmax())
        chosen = [
            start + outputs[a:b].argmax()
            for start, a, b in zip(self.starts, self.edges, self.edges[1:], strict=False)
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
        self.characters, self.inputs = description["characters"], description["max_length"]
        self.outputs = self.inputs * (len(self.characters) + 1)

    def flatten(self, value: Any, out: np.ndarray) -> None:
        out[:] = len(self.characters)
        out[: len(value)] = [self.characters.index(character) for character in value]

    def decode(self, outputs: np.ndarray) -> str:
        text = ""
        for place, scores in enumerate(outputs.reshape(self.inputs, -1)):
            choice = (scores if place >= self.description["min_length"] else scores[:-1]).argmax()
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
        self.inputs, self.outputs = self.input_edges[-1], self.output_edges[-1]

    def flatten_part(self, index: int, value: Any, out: np.ndarray) -> None:
        self.parts[index].flatten(value, out[self.input_edges[index] : self.input_edges[index + 1]])

    def flatten(self, value: Any, out: np.ndarray) -> None:
        for index, key in enumerate(self.keys):
            self.flatten_part(index, value[key], out)

    def decode(self, outputs: np.ndarray) -> Any:
        edges = self.output_edges
        values = tuple(
            part.decode(outputs[edges[i] : edges[i + 1]]) for i, part in enumerate(self.parts)
        )
        return dict(zip(self.keys, values, strict=True)) if "keys" in self.description else values

    def bounds(self) -> np.ndarray:
        return np.concatenate([np.zeros((4, 0)), *(part.bounds() for part in self.parts)], 1)


class OneOf(Product):
    """The first part is a Discrete that says which of the others holds the value."""

    def flatten(self, value: Any, out: np.ndarray) -> None:
        out[:] = 0
        self.flatten_part(0, value[0], out)
        self.flatten_part(1 + int(value[0]), value[1], out)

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
