"""Where the links are and how they move, in the world's axes.

Positions are kept as offsets from parent to child, so that distance from the origin costs no
precision.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from neuroevo.physics.links import WORLD, Mechanism, Placement
from neuroevo.physics.rotations import axis_rotation, quaternion_rotation
from neuroevo.physics.spatial import motion_at, six, wrench_from
from neuroevo.physics.vectors import ZERO, cross, vector, zeros


@dataclass(frozen=True)
class Frame:
    offset: np.ndarray  # from the parent's anchor
    rotation: np.ndarray
    axis: np.ndarray


@dataclass(frozen=True)
class Motion:
    """The motion of a link's anchor, or of a point on it. Gravity counts as an acceleration up."""

    velocity: np.ndarray
    spin: np.ndarray
    acceleration: np.ndarray
    spin_rate: np.ndarray

    @property
    def rate(self) -> np.ndarray:
        """The spin and the velocity as one vector."""
        return six(self.spin, self.velocity)

    def at(self, arm: np.ndarray) -> "Motion":
        """Returns the motion of the same link's point that is `arm` further."""
        swing = cross(self.spin, arm)
        acceleration = self.acceleration + cross(self.spin_rate, arm) + cross(self.spin, swing)
        return Motion(self.velocity + swing, self.spin, acceleration, self.spin_rate)


class Pose:
    """The frames of all links at one qpos: mj_kinematics."""

    def __init__(self, mechanism: Mechanism, qpos: np.ndarray) -> None:
        self.mechanism = mechanism
        self.qpos = qpos
        self.frames = {WORLD: Frame(ZERO, np.eye(3), ZERO)}
        quaternions = {each.link: qpos[each.in_qpos] for each in mechanism.quaternions}
        for index, link in enumerate(mechanism.links):
            offset = self.arm(link.mount)
            rotation = self.rotation(link.mount)
            if index in quaternions:
                rotation = rotation @ quaternion_rotation(quaternions[index])
            axis = rotation @ link.axis
            if link.kind == "slide":
                offset = offset + axis * (qpos[link.address] - link.reference)
            elif link.kind == "hinge":
                rotation = rotation @ axis_rotation(link.axis, qpos[link.address] - link.reference)
            self.frames[index] = Frame(offset, rotation, axis)

    def rotation(self, place: Placement) -> np.ndarray:
        return self.frames[place.link].rotation @ place.rotation

    def arm(self, place: Placement) -> np.ndarray:
        """Returns the vector from a placement's link's anchor to the placement."""
        return self.frames[place.link].rotation @ place.position

    def _span(self, path: list[int]) -> np.ndarray:
        """Returns the vector from the anchor of the last link's parent to the first link's."""
        return sum((self.frames[link].offset for link in reversed(path)), ZERO)

    def position(self, place: Placement, origin: int = WORLD) -> np.ndarray:
        """Returns a placement's position, relative to the anchor of the link `origin`."""
        to_place = self.mechanism.ancestry(place.link)
        to_origin = self.mechanism.ancestry(origin)
        # The offsets from their common ancestor upward would cancel.
        down = [link for link in to_place if link not in to_origin]
        up = [link for link in to_origin if link not in to_place]
        return self._span(down) - self._span(up) + self.arm(place)

    def anchor(self, link: int, origin: int = WORLD) -> np.ndarray:
        """Returns a link's anchor, relative to the anchor of the link `origin`."""
        return self.position(Placement(link, ZERO, np.eye(3)), origin)

    def joint_motion(self, link: int) -> np.ndarray:
        """Returns the motion of a link's anchor when its joint moves at a rate of 1."""
        axis = self.frames[link].axis
        return six(ZERO, axis) if self.mechanism.links[link].kind == "slide" else six(axis, ZERO)

    def link_motions(self, rates: np.ndarray) -> dict[int, np.ndarray]:
        """Computes J v for every link: its anchor's motion at these rates of the joints."""
        motions = {WORLD: zeros(6)}
        for index, link in enumerate(self.mechanism.links):
            carried = motion_at(motions[link.parent], self.frames[index].offset)
            motions[index] = carried + self.joint_motion(index) * rates[index]
        return motions

    def joint_forces(self, wrenches: Mapping[int, np.ndarray]) -> np.ndarray:
        """Computes the sum of J' w, for wrenches on some links about their anchors."""
        totals = defaultdict(lambda: zeros(6), wrenches)
        forces = zeros(len(self.mechanism.links))
        for index, link in reversed(list(enumerate(self.mechanism.links))):
            forces[index] = self.joint_motion(index) @ totals[index]
            carried = wrench_from(totals[index], self.frames[index].offset)
            totals[link.parent] = totals[link.parent] + carried
        return forces

    def motions(self, qvel: np.ndarray) -> dict[int, Motion]:
        """Computes each anchor's motion at qacc = 0: the outward pass of Newton-Euler."""
        gravity = self.mechanism.model.gravity
        motions = {WORLD: Motion(ZERO, ZERO, acceleration=vector(*-gravity), spin_rate=ZERO)}
        carriers = {each.address: each.link for each in self.mechanism.quaternions}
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
                if link.kind == "spin":  # the three turn together, so their own terms cancel
                    parent = motions[self.mechanism.links[carriers[link.address]].parent]
                spin = spin + joint_velocity
                spin_rate = spin_rate + cross(parent.spin, joint_velocity)
            motions[index] = Motion(velocity, spin, acceleration, spin_rate)
        return motions
