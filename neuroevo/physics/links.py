"""A compiled model as a tree of links, one for each degree of freedom.

A link's frame sits at its joint's anchor and moves with the joint. Bodies are fixed in the frame of
the last joint above them. A free joint is three slides along the world's axes, then three spins
about the body's own.
"""

from dataclasses import dataclass
from typing import Literal

import mujoco
import numpy as np

WORLD = -1


def clean(array: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """Snaps values to a multiple of `scale` where they miss it only by rounding.

    Compiling leaves such errors on exact zeros and ones, which would hide a model's planarity.
    """
    whole = np.round(array / scale) * scale
    return np.where(abs(array - whole) < 1e-11 * scale, whole, array)


def rotation_of(quaternion: np.ndarray) -> np.ndarray:
    matrix = np.empty(9)
    mujoco.mju_quat2Mat(matrix, quaternion)
    return matrix.reshape(3, 3)


@dataclass(frozen=True)
class Placement:
    """A pose that is fixed in a link's frame."""

    link: int
    position: np.ndarray
    rotation: np.ndarray

    def moved(self, position: np.ndarray, quaternion: np.ndarray | None = None) -> "Placement":
        rotation = self.rotation if quaternion is None else self.rotation @ rotation_of(quaternion)
        moved_position = self.position + self.rotation @ position
        return Placement(self.link, clean(moved_position), clean(rotation))


@dataclass(frozen=True)
class Link:
    kind: Literal["slide", "hinge", "spin"]
    mount: Placement  # in the parent's frame, with the joint at its reference
    axis: np.ndarray
    address: int  # in qpos; a spin's is its quaternion's
    reference: float

    @property
    def parent(self) -> int:
        return self.mount.link


@dataclass(frozen=True)
class Inertia:
    """About a link's anchor. Numbers in the link's axes, or symbols in the world's."""

    mass: float
    moment: np.ndarray  # mass x center of mass
    tensor: np.ndarray


class Mechanism:
    """A model's links with their inertias, and each body's frame and center of mass on them."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        self.links: list[Link] = []  # in the order of qvel
        self.bodies = [Placement(WORLD, np.zeros(3), np.eye(3))]
        for body in range(1, model.nbody):
            parent = self.bodies[model.body_parentid[body]]
            place = parent.moved(model.body_pos[body], model.body_quat[body])
            first_joint = model.body_jntadr[body]
            for joint in range(first_joint, first_joint + model.body_jntnum[body]):
                place = self._add_joint(joint, place)
            self.bodies.append(place)
        self.centers = [
            place.moved(model.body_ipos[body], model.body_iquat[body])
            for body, place in enumerate(self.bodies)
        ]
        self.inertias = [self._inertia(link) for link in range(model.nv)]

    def _last_frame(self) -> Placement:
        return Placement(len(self.links) - 1, np.zeros(3), np.eye(3))

    def _add_joint(self, joint: int, body: Placement) -> Placement:
        """Adds a joint's links, and gives the body's placement beyond them."""
        model = self.model
        address = int(model.jnt_qposadr[joint])
        if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
            return self._add_free_joint(address)

        slides = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE
        anchor = np.zeros(3) if slides else model.jnt_pos[joint]
        link = Link(
            kind="slide" if slides else "hinge",
            mount=body.moved(anchor),
            axis=clean(model.jnt_axis[joint]),
            address=address,
            reference=float(model.qpos0[address]),
        )
        self.links.append(link)
        return self._last_frame().moved(-anchor)

    def _add_free_joint(self, address: int) -> Placement:
        mount = self.bodies[0]
        for index, axis in enumerate(np.eye(3)):
            self.links.append(Link("slide", mount, axis, address + index, reference=0.0))
            mount = self._last_frame()
        for axis in np.eye(3):
            self.links.append(Link("spin", mount, axis, address + 3, reference=0.0))
            mount = self._last_frame()
        return mount

    def _inertia(self, link: int) -> Inertia:
        """Of all the bodies that are fixed in the link's frame."""
        mass = 0.0
        moment = np.zeros(3)
        tensor = np.zeros((3, 3))
        for body, center in enumerate(self.centers):
            if center.link != link:
                continue
            body_mass = float(self.model.body_mass[body])
            arm = center.position
            own = center.rotation @ np.diag(self.model.body_inertia[body]) @ center.rotation.T
            mass += body_mass
            moment = moment + body_mass * arm
            tensor = tensor + own + body_mass * (arm @ arm * np.eye(3) - np.outer(arm, arm))
        return Inertia(mass, clean(moment, mass or 1.0), clean(tensor, abs(tensor).max() or 1.0))

    def lineage(self, link: int) -> list[int]:
        """The link and its ancestors, nearest first."""
        if link == WORLD:
            return []
        return [link, *self.lineage(self.links[link].parent)]

    def geom(self, geom: int) -> Placement:
        body = self.bodies[self.model.geom_bodyid[geom]]
        return body.moved(self.model.geom_pos[geom], self.model.geom_quat[geom])

    def site(self, site: int) -> Placement:
        body = self.bodies[self.model.site_bodyid[site]]
        return body.moved(self.model.site_pos[site])
