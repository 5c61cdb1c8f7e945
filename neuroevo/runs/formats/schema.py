"""The stored form of policies and checkpoints, in the current format version.

These names are in users' files, so they are written out here and not taken from the classes that
use them. After a version is released, a change raises FORMAT_VERSION and adds a migration.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Generic, NamedTuple, NotRequired, TypedDict, TypeVar

import numpy as np

FORMAT_VERSION = 3

Arrays = dict[str, np.ndarray]
Header = TypeVar("Header")
Array = TypeVar("Array")


class Stored(NamedTuple, Generic[Header]):
    """The content of a file or of a part of one: named arrays, and JSON that describes them."""

    arrays: Arrays
    header: Header


class SpaceHeader(TypedDict):
    """A Gymnasium space. Which of the other keys it has depends on its type."""

    type: str
    shape: NotRequired[list[int]]
    dtype: NotRequired[str]
    low: NotRequired[Any]  # one for all, or a list; an infinite one is text
    high: NotRequired[Any]
    counts: NotRequired[list[int]]
    starts: NotRequired[list[int]]
    characters: NotRequired[str]
    min_length: NotRequired[int]
    max_length: NotRequired[int]
    keys: NotRequired[list[Any]]
    parts: NotRequired[list["SpaceHeader"]]


class RowHeader(TypedDict):
    """The keys of a row of metrics that a resume goes by."""

    generation: int
    env_steps: int  # up to format 2, with the steps that `eval_steps` now counts
    eval_steps: NotRequired[int]
    seconds: float
    eval_return: NotRequired[float]


class DetailsHeader(TypedDict, total=False):
    """Those of a policy's details that neuroevo reads back."""

    eval_return: float
    generation: int
    island: int
    policy: str  # what makes a module
    normalize: bool


# A header's dicts keep their plain type in the code. A file is checked against the annotation.
Space = Annotated[dict[str, Any], SpaceHeader]


class OnboardHeader(TypedDict):
    """A robot's own code around its policy. codegen/programs.py describes a program."""

    period: float  # seconds
    readings: list[tuple[str, int]]  # names and sizes, in the order of the arguments of `control`
    actuators: list[str]
    constants: dict[str, list[float]]  # each with a number for every actuator
    memory: list[float]  # after a reset
    observe: list[list[Any]]  # from the readings and `memory` to `observation`
    act: list[list[Any]]  # from `observation`, `action` and `memory` to `targets` and `next_memory`


class TaskHeader(TypedDict):
    env: str
    observation_space: Space
    action_space: Space
    observation_names: list[str]
    action_names: list[str]
    max_episode_steps: int | None
    env_args: dict[str, Any]
    sources: NotRequired[dict[str, str]]  # a digest of each of the user's files, by its name
    onboard: NotRequired[OnboardHeader]


class ControllerHeader(TypedDict):
    kind: str  # a built-in controller's name, or "module"
    inputs: int
    outputs: int
    hidden: NotRequired[list[int]]  # of a network
    activation: NotRequired[str]  # of a network's hidden layers, unless it is tanh
    capacity: NotRequired[int]  # of formulas: the nodes of the largest tree
    memory: NotRequired[int]  # of formulas: the trees after the outputs', if there are any
    parameters: NotRequired[int]  # of a module


class PolicyHeader(TypedDict):
    """Its arrays are `genome` and `normalizer` for a network; `kinds`, `values` and `sizes` for
    formulas; and `state/*` and `normalizer` for a module."""

    task: TaskHeader
    controller: ControllerHeader
    details: Annotated[dict[str, Any], DetailsHeader]


class StagnationHeader(TypedDict):
    """None stands for a return that has not been measured."""

    restarts: int
    latest: float | None
    to_beat: float | None
    started_in: int
    improved_in: int
    narrowings: int
    at_last_migration: float | None
    retired: bool


class IslandHeader(TypedDict):
    """Its arrays are `search/*`, `normalizer`, and `policyK/*` for each of its policies."""

    standing: StagnationHeader
    policies: list[PolicyHeader]  # its archive, the best last


class CheckpointHeader(TypedDict):
    """Its arrays are `islandN/*` for each island, and `start/*`."""

    row: Annotated[dict[str, Any], RowHeader] | None  # the last generation's, if there was one
    islands: list[IslandHeader]
    start: PolicyHeader | None  # the policy of --init
    task: TaskHeader | None  # None only for a file of format 1 that holds no policy
    settings: dict[str, Any] | None  # as in config.toml; None for a file of format 1


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays whose names start with the prefix, by the rest of their names."""
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}
