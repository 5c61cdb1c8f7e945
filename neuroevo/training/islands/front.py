"""The best of an island's validated policies, for each size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from neuroevo.controllers.controller import Policy
from neuroevo.controllers.policy_file import restore_policy
from neuroevo.runs.formats.schema import IslandHeader, Stored, under


def validation_return(policy: Policy) -> float:
    return policy.details["eval_return"]


@dataclass(frozen=True)
class Front:
    """Keeps each policy that no smaller or equal one matches in validation return.

    For formulas that is a front of return against nodes. A run's networks all have one size, so
    for them it is the best one alone.
    """

    policies: tuple[Policy, ...] = ()  # from the smallest to the best

    @property
    def best(self) -> Policy | None:
        return self.policies[-1] if self.policies else None

    @property
    def best_return(self) -> float:
        return validation_return(self.policies[-1]) if self.policies else -math.inf

    def may_keep(self, least_size: int, score: float) -> bool:
        """Whether a policy of at least this size, with this score, could enter the front."""
        return not any(
            policy.size <= least_size and validation_return(policy) >= score
            for policy in self.policies
        )

    def with_policies(self, new: Iterable[Policy]) -> "Front":
        """Adds the new policies that are worth keeping. Of equals, the earlier one stays."""
        candidates = [*self.policies, *new]
        candidates.sort(key=lambda policy: (policy.size, -validation_return(policy)))
        front: list[Policy] = []
        for policy in candidates:
            if not front or validation_return(policy) > validation_return(front[-1]):
                front.append(policy)
        return Front(tuple(front))

    @classmethod
    def merged(cls, fronts: Iterable["Front"]) -> "Front":
        """Combines fronts. Of equal policies, the one from the earliest generation stays."""
        policies = [policy for front in fronts for policy in front.policies]
        policies.sort(key=lambda policy: policy.details["generation"])
        return cls().with_policies(policies)

    @classmethod
    def from_stored(cls, island: Stored[IslandHeader]) -> "Front":
        policies = [
            restore_policy(Stored(under(f"policy{index}/", island.arrays), header))
            for index, header in enumerate(island.header["policies"])
        ]
        for policy in policies:
            if not {"eval_return", "generation", "island"} <= policy.details.keys():
                raise ValueError("a policy lacks its validation return or its origin")
        return cls(tuple(policies))
