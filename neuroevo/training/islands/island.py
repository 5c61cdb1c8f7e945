"""One island's state, and how that is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch

from neuroevo.algorithms.base import State
from neuroevo.kernels.random import Key
from neuroevo.runs.formats.schema import Arrays, IslandHeader, Stored, prefixed
from neuroevo.settings.config import IslandConfig
from neuroevo.training.islands.front import Front
from neuroevo.training.islands.stagnation import Stagnation


@dataclass(frozen=True)
class Island:
    index: int  # among all of the run's islands
    key: Key
    settings: IslandConfig
    stagnation: Stagnation = field(default_factory=Stagnation)
    front: Front = field(default_factory=Front)
    changed_settings: Mapping[str, Any] = field(default_factory=dict)  # by PBT
    difficulty: float | None = None  # of its training episodes, if the task has a curriculum
    # Only in a snapshot, or once the island has retired. While it runs, the learner holds this.
    learner_state: State = field(default_factory=dict)

    @property
    def learner_key(self) -> Key:
        """The key of its learner's random draws, which is new after each restart."""
        restarts = self.stagnation.restarts
        return self.key / "restart" / restarts if restarts else self.key

    def with_settings(self, changes: Mapping[str, Any]) -> Self:
        algorithm = replace(self.settings.algorithm, **changes)
        settings = self.settings._replace(algorithm=algorithm)
        return replace(self, settings=settings, changed_settings=dict(changes))

    def stored_learner_state(self) -> Arrays:
        return {name: tensor.cpu().numpy() for name, tensor in self.learner_state.items()}

    def stored(self) -> Stored[IslandHeader]:
        arrays = self.stored_learner_state()
        policies = [policy.stored() for policy in self.front.policies]
        for index, policy in enumerate(policies):
            arrays |= prefixed(f"policy{index}/", policy.arrays)
        header = IslandHeader(
            standing=self.stagnation.header(), policies=[policy.header for policy in policies]
        )
        if self.changed_settings:
            header["settings"] = dict(self.changed_settings)
        if self.difficulty is not None:
            header["difficulty"] = self.difficulty
        return Stored(arrays, header)

    def restored(self, stored: Stored[IslandHeader]) -> Self:
        """Returns this island in the state that a checkpoint holds."""
        policies = tuple(f"policy{index}/" for index in range(len(stored.header["policies"])))
        changes = stored.header.get("settings")
        return replace(
            self.with_settings(changes) if changes else self,
            stagnation=Stagnation.from_header(stored.header["standing"]),
            front=Front.from_stored(stored),
            difficulty=stored.header.get("difficulty", self.difficulty),
            learner_state={
                name: torch.tensor(array)
                for name, array in stored.arrays.items()
                if not name.startswith(policies)
            },
        )
