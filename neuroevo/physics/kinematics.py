"""Where the links are and how they move, in the world's axes.

Positions are kept as offsets from parent to child, so that distance from the origin costs no precision.
"""

from dataclasses import dataclass

import numpy as np

from neuroevo.codegen.symbols import Value, cos, cross, sin, sqrt, vector
from neuroevo.physics.links import WORLD, Mechanism, Placement, clean

ZERO = np.zeros(3)


@dataclass(frozen=True)
class Frame:
    offset: np.ndarray  # from the parent's anchor
    rotation: np.ndarray
    axis: np.ndarray


@dataclass(frozen=True)
class Motion:
    """Of a link's anchor. The accelerations are those at qacc = 0, less gravity."""

    velocity: np.ndarray
    spin: np.ndarray
    acceleration: np.ndarray
    spin_rate: np.ndarray


def axis_rotation(axis: np.ndarray, angle: Value) -> np.ndarray:
    """Rodrigues' formula."""
    along, around = clean(np.outer(axis, axis)), np.cross(np.eye(3), axis)
    return along + (np.eye(3) - along) * cos(angle) + around * sin(angle)


def unit(values: np.ndarray) -> np.ndarray:
    return values * (1 / sqrt(values @ values))


def quaternion_rotation(quaternion: np.ndarray) -> np.ndarray:
    w, x, y, z = quaternion
    a, b, c = quaternion[1:] * (2 / (quaternion @ quaternion))
    rows = [
        [1 - y * b - z * c, x * b - w * c, x * c + w * b],
        [x * b + w * c, 1 - x * a - z * c, y * c - w * a],
        [x * c - w * b, y * c + w * a, 1 - x * a - y * b],
    ]
    return np.array(rows, object)


class Pose:
    """mj_kinematics."""

    def __init__(self, mechanism: Mechanism, qpos: np.ndarray) -> None:
        self.mechanism = mechanism
        self.frames = {WORLD: Frame(ZERO, np.eye(3), ZERO)}
        for index, link in enumerate(mechanism.links):
            offset, rotation = self.arm(link.mount), self.rotation(link.mount)
            if link.kind == "spin":
                rotation = quaternion_rotation(qpos[link.address : link.address + 4])
            axis = rotation @ link.axis
            if link.kind == "slide":
                offset = offset + axis * (qpos[link.address] - link.reference)
            elif link.kind == "hinge":
                rotation = rotation @ axis_rotation(link.axis, qpos[link.address] - link.reference)
            self.frames[index] = Frame(offset, rotation, axis)

    def rotation(self, place: Placement) -> np.ndarray:
        return self.frames[place.link].rotation @ place.rotation

    def arm(self, place: Placement) -> np.ndarray:
        """From its link's anchor to the place."""
        return self.frames[place.link].rotation @ place.position

    def apart(self, link: int, other: int) -> tuple[list[int], list[int]]:
        """Each link's lineage below their common ancestor."""
        own, theirs = self.mechanism.lineage(link), self.mechanism.lineage(other)
        return [index for index in own if index not in theirs], [
            index for index in theirs if index not in own
        ]

    def position(self, place: Placement, origin: int = WORLD) -> np.ndarray:
        """From the anchor of the link `origin` to the place."""
        down, up = (
            sum((self.frames[link].offset for link in reversed(path)), ZERO)
            for path in self.apart(place.link, origin)
        )
        return down - up + self.arm(place)

    def anchor(self, link: int, origin: int = WORLD) -> np.ndarray:
        return self.position(Placement(link, ZERO, np.eye(3)), origin)

    def subtree_center(self, root: int) -> np.ndarray:
        """subtree_com of a tree's root body."""
        masses = self.mechanism.model.body_mass * (self.mechanism.model.body_rootid == root)
        return (
            masses
            / masses.sum()
            @ np.array([self.position(center) for center in self.mechanism.centers], object)
        )

    def jacobian(self, links: list[int], arm: np.ndarray) -> np.ndarray:
        """mj_jac as [3, nv], over a lineage, for the point at `arm` from its first link's anchor."""
        columns = np.full((3, len(self.mechanism.links)), 0.0, object)
        for link in links:
            frame = self.frames[link]
            columns[:, link] = (
                frame.axis if self.mechanism.links[link].kind == "slide" else cross(frame.axis, arm)
            )
            arm = arm + frame.offset
        return columns

    def motions(self, qvel: np.ndarray) -> dict[int, Motion]:
        """The outward pass of Newton-Euler."""
        motions = {WORLD: Motion(ZERO, ZERO, vector(*-self.mechanism.model.opt.gravity), ZERO)}
        for index, link in enumerate(self.mechanism.links):
            parent, frame = motions[link.parent], self.frames[index]
            swing, own = cross(parent.spin, frame.offset), frame.axis * qvel[index]
            velocity, spin, spin_rate = parent.velocity + swing, parent.spin, parent.spin_rate
            acceleration = parent.acceleration + cross(spin_rate, frame.offset) + cross(spin, swing)
            if link.kind == "slide":
                velocity, acceleration = velocity + own, acceleration + cross(spin, own) * 2.0
            else:  # a free joint's three axes turn together, so their terms in the spin's rate cancel
                spin, spin_rate = (
                    spin + own,
                    spin_rate + cross(spin, own) if link.kind == "hinge" else spin_rate,
                )
            motions[index] = Motion(velocity, spin, acceleration, spin_rate)
        return motions
