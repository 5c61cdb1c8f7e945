"""The policies that are worth keeping."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from neuroevo.controllers.policy import Policy


def validation_return(policy: Policy) -> float:
    return policy.details["eval_return"]


@dataclass(frozen=True)
class Archive:
    """Each policy that no smaller or equal one matches in validation return.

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
        """False if a policy that is this large or larger would be matched by one that is here."""
        return not any(
            policy.size <= least_size and validation_return(policy) >= score
            for policy in self.policies
        )

    def with_policies(self, new: Iterable[Policy]) -> "Archive":
        """Of equals, the one that came first stays."""
        candidates = [*self.policies, *new]
        candidates.sort(key=lambda policy: (policy.size, -validation_return(policy)))
        front: list[Policy] = []
        for policy in candidates:
            if not front or validation_return(policy) > validation_return(front[-1]):
                front.append(policy)
        return Archive(tuple(front))

    @classmethod
    def merged(cls, archives: Iterable["Archive"]) -> "Archive":
        """Of equals, the one from the earliest generation stays."""
        policies = [policy for archive in archives for policy in archive.policies]
        policies.sort(key=lambda policy: policy.details["generation"])
        return cls().with_policies(policies)
