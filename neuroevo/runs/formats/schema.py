"""The stored form of policies and checkpoints, in the current format version.

These names are in users' files, so they are written out here and not taken from the classes that
use them. After a version is released, a change raises FORMAT_VERSION and adds a migration.
"""

from collections.abc import Mapping
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    NamedTuple,
    NotRequired,
    TypedDict,
    TypeVar,
)

import msgspec
import numpy as np

FORMAT_VERSION = 3

Int = Annotated[int, msgspec.Meta(gt=-(2**63), le=2**63 - 1)]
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
    shape: NotRequired[list[Int]]
    dtype: NotRequired[str]
    low: NotRequired[Any]  # one for all, or a list; an infinite one is text
    high: NotRequired[Any]
    counts: NotRequired[list[Int]]
    starts: NotRequired[list[Int]]
    characters: NotRequired[str]
    min_length: NotRequired[Int]
    max_length: NotRequired[Int]
    keys: NotRequired[list[Any]]
    parts: NotRequired[list["SpaceHeader"]]


class RowHeader(TypedDict):
    """The keys of a generation's metrics that a resume reads."""

    generation: Int
    env_steps: Int  # up to format 2, with the steps that `eval_steps` now counts
    eval_steps: NotRequired[Int]
    seconds: float
    eval_return: NotRequired[float]


class DetailsHeader(TypedDict, total=False):
    """Those of a policy's details that neuroevo reads back."""

    eval_return: float
    generation: Int
    island: Int
    policy: str  # what makes a module
    normalize: bool


# In the code these stay plain dicts, with further keys. A file is checked against the headers.
if TYPE_CHECKING:
    Space = dict[str, Any]
    Details = dict[str, Any]
    RowValues = dict[str, Any]
else:
    Space, Details, RowValues = SpaceHeader, DetailsHeader, RowHeader


class OnboardHeader(TypedDict):
    """A robot's own code around its policy. codegen/programs.py describes a program."""

    period: float  # seconds
    readings: list[tuple[str, Int]]  # names and sizes, in the order of the arguments of `control`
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
    max_episode_steps: Int | None
    env_args: dict[str, Any]
    sources: NotRequired[dict[str, str]]  # a digest of each of the user's files, by its name
    onboard: NotRequired[OnboardHeader]


class ControllerHeader(TypedDict):
    kind: str  # a built-in controller's name, or "module"
    inputs: Int
    outputs: Int
    hidden: NotRequired[list[Int]]  # of a network
    activation: NotRequired[str]  # of a network's hidden layers, unless it is tanh
    capacity: NotRequired[Int]  # of formulas: the nodes of the largest tree
    memory: NotRequired[Int]  # of formulas: the trees after the outputs', if there are any
    parameters: NotRequired[Int]  # of a module


class PolicyHeader(TypedDict):
    """A policy file.

    Its arrays are `genome` and `normalizer` for a network; `kinds`, `values` and `sizes` for
    formulas; and `state/*` and `normalizer` for a module.
    """

    task: TaskHeader
    controller: ControllerHeader
    details: Details


class LayoutHeader(TypedDict):
    """How an archive keeps its entries: in cells, or on a Pareto front."""

    measures: list[str]  # the descriptors, or the objectives beside the return
    reference: list[float]  # from which the QD score or the hypervolume counts
    cells: NotRequired[list[Int]]  # along each descriptor, or the one count of Voronoi cells
    bounds: NotRequired[list[list[float]]]  # each descriptor's low and high
    maximized: NotRequired[list[bool]]  # for each objective


class ArchiveHeader(TypedDict):
    """An archive file. Its arrays `returns`, `measures/*` and `policy/*` have a row per entry."""

    policy: PolicyHeader
    layout: LayoutHeader
    episodes: Int  # new ones that the scores are from; 0 if they are those of the search


class StagnationHeader(TypedDict):
    """An island's progress, for restarts. None is a return that has not been measured."""

    restarts: Int
    latest: float | None
    to_beat: float | None
    started_in: Int
    improved_in: Int
    narrowings: Int
    at_last_migration: float | None
    retired: bool


class IslandHeader(TypedDict):
    """An island. Its arrays are `search/*`, `normalizer`, and `policyK/*` for each policy."""

    standing: StagnationHeader
    settings: NotRequired[dict[str, float]]  # those that population-based training has changed
    difficulty: NotRequired[float]  # from 0 to 1, if the task has a curriculum
    policies: list[PolicyHeader]  # its front, the best last


class CheckpointHeader(TypedDict):
    """A checkpoint. Its arrays are `islandN/*` for each island, and `start/*`."""

    row: RowValues | None  # the last generation's, if there was one
    islands: list[IslandHeader]
    start: PolicyHeader | None  # the policy of --init
    task: TaskHeader | None  # None only for a file of format 1 that holds no policy
    settings: dict[str, Any] | None  # as in config.toml; None for a file of format 1


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Selects the arrays whose names start with the prefix, by the rest of their names."""
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}
