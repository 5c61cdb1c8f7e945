"""A compiled model as a tree of links, one for each degree of freedom.

A link's frame sits at its joint's anchor and moves with the joint. Bodies are fixed in the frame of
the last joint above them. A free joint is three slides along the world's axes, then three spins
about the body's own. A ball joint is the three spins alone. A mocap body stays where it starts.
"""

from dataclasses import dataclass
from typing import Literal

import mujoco
import numpy as np

from neuroevo.codegen.symbols import Symbol, Value
from neuroevo.physics.model import Model
from neuroevo.physics.rotations import quaternion_rotation
from neuroevo.physics.vectors import clean, cross_matrix, symmetric

WORLD = -1


def rotation_of(quaternion: np.ndarray) -> np.ndarray:
    if any(isinstance(value, Symbol) for value in quaternion):
        return quaternion_rotation(quaternion)
    matrix = np.empty(9)
    mujoco.mju_quat2Mat(matrix, quaternion.astype(float))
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
    """A spatial inertia about a link's anchor, in the link's axes or in the world's."""

    mass: Value
    moment: np.ndarray  # mass x center of mass
    tensor: np.ndarray

    @property
    def matrix(self) -> np.ndarray:
        """The 6 x 6 matrix from a motion to a wrench; see `spatial`."""
        coupling = cross_matrix(self.moment)
        linear = np.eye(3).astype(object) * self.mass
        return np.block([[self.tensor, coupling], [coupling.T, linear]])


@dataclass(frozen=True)
class Quaternion:
    """A ball joint, or the turning part of a free joint."""

    address: int
    link: int  # the first of its three

    @property
    def in_qpos(self) -> slice:
        return slice(self.address, self.address + 4)

    @property
    def in_qvel(self) -> slice:
        return slice(self.link, self.link + 3)


class Mechanism:
    """A model's links with their inertias, and each body's frame and center of mass on them."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.links: list[Link] = []  # in the order of qvel
        self.quaternions: list[Quaternion] = []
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

        # Contacts are placed from this link's anchor, which travels with the first tree. Distance
        # from the world's origin then costs them no precision.
        self.origin = WORLD
        for index, link in enumerate(self.links):
            if link.kind == "slide" and link.parent == self.origin:
                self.origin = index

    def _last_frame(self) -> Placement:
        return Placement(len(self.links) - 1, np.zeros(3), np.eye(3))

    def _add_joint(self, joint: int, body: Placement) -> Placement:
        """Adds a joint's links, and gives the body's placement beyond them."""
        model = self.model
        address = int(model.jnt_qposadr[joint])
        if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
            return self._add_free_joint(address)
        if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_BALL:
            anchor = model.jnt_pos[joint]
            return self._add_spins(body.moved(anchor), address).moved(-anchor)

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
        return self._add_spins(mount, address + 3)

    def _add_spins(self, mount: Placement, address: int) -> Placement:
        """Adds three spin links, of which the first rotates by the entire quaternion."""
        self.quaternions.append(Quaternion(address, len(self.links)))
        for axis in np.eye(3):
            self.links.append(Link("spin", mount, axis, address, reference=0.0))
            mount = self._last_frame()
        return mount

    def _inertia(self, link: int) -> Inertia:
        """Sums the inertias of all the bodies that are fixed in the link's frame."""
        mass: Value = 0.0
        moment = np.zeros(3)
        tensor = np.zeros((3, 3))
        for body, center in enumerate(self.centers):
            if center.link != link:
                continue
            body_mass = self.model.body_mass[body]
            arm = center.position
            central = center.rotation @ np.diag(self.model.body_inertia[body]) @ center.rotation.T
            mass += body_mass
            moment = moment + arm * body_mass
            tensor = tensor + central + (np.eye(3) * (arm @ arm) - np.outer(arm, arm)) * body_mass
        if any(isinstance(value, Symbol) for value in (mass, *tensor.flat)):
            return Inertia(mass, moment, symmetric(tensor))
        return Inertia(mass, clean(moment, mass or 1.0), clean(tensor, abs(tensor).max() or 1.0))

    def ancestry(self, link: int) -> list[int]:
        """Returns the link and its ancestors, nearest first."""
        if link == WORLD:
            return []
        return [link, *self.ancestry(self.links[link].parent)]

    def branch(self, link: int) -> range:
        """Returns the link and its descendants, which are numbered in a row."""
        end = link + 1
        while end < len(self.links) and self.links[end].parent >= link:
            end += 1
        return range(link, end)

    def geom(self, geom: int) -> Placement:
        body = self.bodies[self.model.geom_bodyid[geom]]
        return body.moved(self.model.geom_pos[geom], self.model.geom_quat[geom])

    def site(self, site: int) -> Placement:
        body = self.bodies[self.model.site_bodyid[site]]
        return body.moved(self.model.site_pos[site], self.model.site_quat[site])
