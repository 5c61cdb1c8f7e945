"""A compiled model as a tree of links, one for each degree of freedom.

A link's frame sits at its joint's anchor and moves with the joint. Bodies are fixed in the frame of the last joint
above them. A free joint is three slides along the world's axes, then three spins about the body's own.
"""

from dataclasses import dataclass
from typing import Literal

import mujoco
import numpy as np

WORLD = -1


def clean(array: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """Rounds away the dust that compiling leaves on exact zeros and ones, which would hide a model's planarity."""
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
        return Placement(
            self.link, clean(self.position + self.rotation @ position), clean(rotation)
        )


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
    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        self.links: list[Link] = []  # in the order of qvel
        self.bodies = [Placement(WORLD, np.zeros(3), np.eye(3))]
        for body in range(1, model.nbody):
            place = self.bodies[model.body_parentid[body]].moved(
                model.body_pos[body], model.body_quat[body]
            )
            for joint in range(
                model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body]
            ):
                place = self._add_joint(joint, place)
            self.bodies.append(place)
        self.centers = [
            place.moved(model.body_ipos[i], model.body_iquat[i])
            for i, place in enumerate(self.bodies)
        ]
        self.inertias = [self._inertia(link) for link in range(model.nv)]

    def _last_frame(self) -> Placement:
        return Placement(len(self.links) - 1, np.zeros(3), np.eye(3))

    def _add_joint(self, joint: int, body: Placement) -> Placement:
        """Gives the body's placement beyond the joint."""
        model, address = self.model, int(self.model.jnt_qposadr[joint])
        if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
            for index, axis in enumerate([*np.eye(3), *np.eye(3)]):
                mount = self._last_frame() if index else self.bodies[0]
                self.links.append(
                    Link(
                        "slide" if index < 3 else "spin", mount, axis, address + min(index, 3), 0.0
                    )
                )
            return self._last_frame()
        slides, anchor = model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE, model.jnt_pos[joint]
        anchor = np.zeros(3) if slides else anchor
        axis, reference = clean(model.jnt_axis[joint]), float(model.qpos0[address])
        self.links.append(
            Link("slide" if slides else "hinge", body.moved(anchor), axis, address, reference)
        )
        return self._last_frame().moved(-anchor)

    def _inertia(self, link: int) -> Inertia:
        mass, moment, tensor = 0.0, np.zeros(3), np.zeros((3, 3))
        for body, center in enumerate(self.centers):
            if center.link == link:
                weight, arm = float(self.model.body_mass[body]), center.position
                own = center.rotation @ np.diag(self.model.body_inertia[body]) @ center.rotation.T
                mass, moment = mass + weight, moment + weight * arm
                tensor = tensor + own + weight * (arm @ arm * np.eye(3) - np.outer(arm, arm))
        return Inertia(mass, clean(moment, mass or 1.0), clean(tensor, abs(tensor).max() or 1.0))

    def lineage(self, link: int) -> list[int]:
        """The link and its ancestors, nearest first."""
        return [] if link == WORLD else [link, *self.lineage(self.links[link].parent)]

    def geom(self, geom: int) -> Placement:
        return self.bodies[self.model.geom_bodyid[geom]].moved(
            self.model.geom_pos[geom], self.model.geom_quat[geom]
        )

    def site(self, site: int) -> Placement:
        return self.bodies[self.model.site_bodyid[site]].moved(self.model.site_pos[site])
