"""Where the links are and how they move, in the world's axes.

Positions are kept as offsets from parent to child, so that distance from the origin costs no
precision.
"""

from dataclasses import dataclass

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.links import WORLD, Mechanism, Placement, clean
from neuroevo.physics.vectors import ZERO, cross, vector, zeros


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
    along = clean(np.outer(axis, axis))
    around = np.cross(np.eye(3), axis)
    return along + (np.eye(3) - along) * xp.cos(angle) + around * xp.sin(angle)


def quaternion_rotation(quaternion: np.ndarray) -> np.ndarray:
    """The rotation matrix of a quaternion of any length."""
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
            offset = self.arm(link.mount)
            rotation = self.rotation(link.mount)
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
        own = self.mechanism.lineage(link)
        theirs = self.mechanism.lineage(other)
        only_own = [index for index in own if index not in theirs]
        only_theirs = [index for index in theirs if index not in own]
        return only_own, only_theirs

    def _span(self, path: list[int]) -> np.ndarray:
        """From the anchor of the last link's parent to the anchor of the first link."""
        return sum((self.frames[link].offset for link in reversed(path)), ZERO)

    def position(self, place: Placement, origin: int = WORLD) -> np.ndarray:
        """From the anchor of the link `origin` to the place."""
        down, up = self.apart(place.link, origin)
        return self._span(down) - self._span(up) + self.arm(place)

    def anchor(self, link: int, origin: int = WORLD) -> np.ndarray:
        """From the anchor of the link `origin` to this link's."""
        return self.position(Placement(link, ZERO, np.eye(3)), origin)

    def subtree_center(self, root: int) -> np.ndarray:
        """subtree_com of a tree's root body."""
        model = self.mechanism.model
        masses = np.where(model.body_rootid == root, model.body_mass, 0.0)
        positions = np.array([self.position(center) for center in self.mechanism.centers], object)
        return (masses / masses.sum()) @ positions

    def jacobian(self, links: list[int], arm: np.ndarray) -> np.ndarray:
        """mj_jac as [3, nv], over a lineage, for a point at `arm` from its first link's anchor."""
        columns = zeros(3, len(self.mechanism.links))
        for link in links:
            frame = self.frames[link]
            if self.mechanism.links[link].kind == "slide":
                columns[:, link] = frame.axis
            else:
                columns[:, link] = cross(frame.axis, arm)
            arm = arm + frame.offset
        return columns

    def motions(self, qvel: np.ndarray) -> dict[int, Motion]:
        """The outward pass of Newton-Euler."""
        gravity = self.mechanism.model.opt.gravity
        motions = {WORLD: Motion(ZERO, ZERO, acceleration=vector(*-gravity), spin_rate=ZERO)}
        for index, link in enumerate(self.mechanism.links):
            parent = motions[link.parent]
            frame = self.frames[index]
            swing = cross(parent.spin, frame.offset)
            joint_velocity = frame.axis * qvel[index]

            velocity = parent.velocity + swing
            spin = parent.spin
            spin_rate = parent.spin_rate
            acceleration = parent.acceleration + cross(spin_rate, frame.offset) + cross(spin, swing)
            if link.kind == "slide":
                velocity = velocity + joint_velocity
                acceleration = acceleration + cross(parent.spin, joint_velocity) * 2.0
            else:
                spin = spin + joint_velocity
            # A free joint's three axes turn together, so their terms in the spin's rate cancel.
            if link.kind == "hinge":
                spin_rate = spin_rate + cross(parent.spin, joint_velocity)
            motions[index] = Motion(velocity, spin, acceleration, spin_rate)
        return motions
