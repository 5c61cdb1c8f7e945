"""What the solver needs of a constraint. `limits` and `contacts` have the two kinds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from neuroevo.codegen.symbols import Value
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import Mechanism
from neuroevo.physics.support import UnsupportedModel


@dataclass(frozen=True)
class Softness:
    solref: np.ndarray  # time constant, damping ratio
    solimp: np.ndarray  # least and greatest impedance, width, midpoint, power
    inverse_weight: float  # MuJoCo's estimate of the row's diagonal in J M^-1 J'

    def __post_init__(self) -> None:
        power = self.solimp[4]
        if self.solref.min() <= 0 or power not in (1, 2):
            raise UnsupportedModel("a solref in direct form, or a solimp power other than 1 or 2")


@dataclass(frozen=True)
class Touch:
    distance: Value  # less the margin; the constraint exists where this is negative
    jacobian: np.ndarray  # [1, nv]; or [3, nv]: the normal, then each tangent times the friction
    directions: np.ndarray  # the same rows in the world's axes
    arm: np.ndarray  # from the anchor of the constraint's link to where its force acts


class Constraint(Protocol):
    """A limit or a contact that may occur."""

    @property
    def softness(self) -> Softness: ...

    @property
    def friction(self) -> float:
        """0 where there are no tangents, as for a limit."""

    @property
    def link(self) -> int:
        """The link at whose anchor `Touch.arm` starts."""

    @property
    def bodies(self) -> tuple[int, int]:
        """For cfrc_ext: the bodies that it pushes against and along its directions, or 0."""

    def near(self, pose: Pose, qpos: np.ndarray) -> Value:
        """A cheap test that holds wherever the constraint may be active."""

    def touch(self, pose: Pose, qpos: np.ndarray) -> Touch:
        """Its distance and Jacobian, which are computed only if some lane is near."""

    def depends_on_slide(self, mechanism: Mechanism, link: int, axis: np.ndarray) -> bool:
        """Whether it changes as this link slides along `axis`, which is fixed in the world."""


def is_translation_free(mechanism: Mechanism, link: int, constraints: Iterable[Constraint]) -> bool:
    """Whether nothing in the dynamics depends on the link's coordinate.

    That is so of a root's slide along the floor.
    """
    model = mechanism.model
    only_slides = all(mechanism.links[above].kind == "slide" for above in mechanism.lineage(link))
    has_spring = model.jnt_stiffness[model.dof_jntid[link]] != 0
    if has_spring or not only_slides:
        return False
    axis = Pose(mechanism, model.qpos0).frames[link].axis
    return not any(each.depends_on_slide(mechanism, link, axis) for each in constraints)
