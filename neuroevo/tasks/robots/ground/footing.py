"""How a walker meets the ground: its feet's loads, slip and lift, and what else touches."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask
from neuroevo.tasks.robots.base import posed
from neuroevo.tasks.robots.ground.ground import Ground
from neuroevo.tasks.robots.legged.legs import Legs
from neuroevo.tasks.robots.strain import largest

LOADED = 0.1  # of a foot's share of the weight
TOUCHING = 1e-3  # of the weight
_GEOM_ATTRIBUTES = """type pos quat alt size fromto contype conaffinity condim priority friction
    solmix solref solimp margin gap adhesion surfacevel meshname fitscale material rgba group
    userdata""".split()  # noqa: SIM905


def _keep_inertias(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Writes out each body's compiled inertia, so that it no longer follows from the geoms."""
    for body in spec.bodies[1:]:
        compiled = model.body(body.id)
        body.explicitinertial = True
        body.mass, body.inertia = compiled.mass[0], compiled.inertia
        body.ipos, body.iquat = compiled.ipos, compiled.iquat
        body.ialt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        body.fullinertia[0] = np.nan
        body.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE


def separate_shins(spec: mujoco.MjSpec, legs: Legs) -> None:
    """Moves each shin that shares a body with its foot to a massless body of its own.

    That changes no motion, and cfrc_ext then tells their contacts apart. `legs` must be of the
    model that `spec` last compiled to.
    """
    geoms = {geom.id: geom for geom in spec.geoms}
    bodies = {body.id: body for body in spec.bodies}
    shins = {foot.body: legs.shin_geoms(foot) for foot in legs.feet}
    model = legs.model
    touch_sites = model.sensor_objid[model.sensor_type == mujoco.mjtSensor.mjSENS_TOUCH]
    feeling = model.site_bodyid[touch_sites]  # such a sensor feels only its own body's geoms
    shins = {body: own for body, own in shins.items() if own and body not in feeling}
    if shins:
        _keep_inertias(spec, legs.model)
    for index, own in shins.items():
        body = bodies[index]
        # A contact's softness depends on where its body's center of mass is.
        shin = body.add_body(name=f"neuroevo/shin{index}", explicitinertial=True, ipos=body.ipos)
        for geom in map(geoms.__getitem__, own):
            moved = shin.add_geom(mass=0)
            for attribute in filter(lambda name: hasattr(moved, name), _GEOM_ATTRIBUTES):
                setattr(moved, attribute, getattr(geom, attribute))
            if geom.frame:
                moved.set_frame(geom.frame)
            name, geom.name = geom.name, ""  # or the pairs that name it would go with it
            spec.delete(geom)
            moved.name = name
        for exclude in list(spec.excludes):
            others = {exclude.bodyname1, exclude.bodyname2} - {body.name}
            if len(others) == 1:
                spec.add_exclude(bodyname1=shin.name, bodyname2=others.pop())


def _tied_bodies(model: mujoco.MjModel) -> list[set[int]]:
    """Lists the bodies that each equality or tendon joins. Their forces are in cfrc_ext too."""
    ties = []
    for kind, objects, *ends in zip(
        model.eq_type, model.eq_objtype, model.eq_obj1id, model.eq_obj2id, strict=True
    ):
        if kind in (mujoco.mjtEq.mjEQ_CONNECT, mujoco.mjtEq.mjEQ_WELD):
            ties.append(
                set(model.site_bodyid[ends] if objects == mujoco.mjtObj.mjOBJ_SITE else ends)
            )
    for first, count in zip(model.tendon_adr, model.tendon_num, strict=True):
        path = slice(first, first + count)
        sites = model.wrap_objid[path][model.wrap_type[path] == mujoco.mjtWrap.mjWRAP_SITE]
        ties.append(set(model.site_bodyid[sites]))
    return ties


def _tied_to(bodies: set[int], ties: list[set[int]]) -> list[int]:
    grown = bodies.union(*(tie for tie in ties if tie & bodies))
    return sorted(map(int, bodies)) if grown == bodies else _tied_to(grown, ties)


class Contacts(NamedTuple):
    """Arrays [worlds, feet]."""

    loaded: Array  # 1 or 0
    slip: Array  # m/s along the ground, and 0 for a foot without load
    lift: Array  # m above its foothold
    footholds: (
        Array  # the ground's height where each foot last stood, or lower if it has been since
    )


class Footing:
    """It knows the ground's height only by the feet, and so serves any ground."""

    fields = ("geom_xpos", "geom_xmat", "cfrc_ext", "cvel", "subtree_com")

    def __init__(self, ground: Ground) -> None:
        self.legs = legs = ground.legs
        self.base = legs.base
        self.is_level = ground.is_level
        model = legs.model
        self._ends = [legs.ends(foot) for foot in legs.feet]
        standing = MujocoTask.as_batch(posed(model, legs.qpos), self.fields)
        self._levels = [
            self._end_heights(np, standing, index)[0] - self.base.floor_height
            for index in range(len(legs.feet))
        ]
        ties = _tied_bodies(model)
        self._feet = [_tied_to(set(model.geom_bodyid[foot.geoms]), ties) for foot in legs.feet]
        collides = (model.geom_contype | model.geom_conaffinity) > 0
        collides[[*model.pair_geom1, *model.pair_geom2]] = True
        others = set(model.geom_bodyid[collides]) & set(self.base.bodies) - set().union(*self._feet)
        self._others = sorted({tuple(_tied_to({body}, ties)) for body in others})

    def start_memory(self) -> dict[str, np.ndarray]:
        return {} if self.is_level else {"footholds": np.full(len(self._feet), 1e6)}

    def next_memory(self, xp: Any, data: Any) -> dict[str, Array]:
        return {} if self.is_level else {"footholds": self.contacts(xp, data).footholds}

    def contacts(self, xp: Any, data: Any) -> Contacts:
        feet = [self._contact(xp, data, index) for index in range(len(self._feet))]
        return Contacts(*(xp.stack(column, 1) for column in zip(*feet, strict=True)))

    def _end_heights(self, xp: Any, data: Any, index: int) -> Array:
        geoms = self.legs.feet[index].geoms
        offsets = data.geom_xmat[:, geoms, 6:] * xp.asarray(self._ends[index])
        return data.geom_xpos[:, geoms, 2] + offsets.sum(2)

    def _contact(self, xp: Any, data: Any, index: int) -> tuple[Array, ...]:
        foot = self.legs.feet[index]
        wrench = data.cfrc_ext[:, self._feet[index]].sum(1)
        torque, force = wrench[:, :3], wrench[:, 3:]
        least = LOADED * self.base.weight / len(self._feet)
        is_loaded = force[:, 2] > least

        soles = self._end_heights(xp, data, index) - xp.asarray(self._levels[index])
        sole = -largest(xp, -soles)
        if self.is_level:
            foothold = xp.zeros_like(sole) + self.base.floor_height
        else:
            foothold = xp.where(is_loaded, sole, xp.minimum(sole, data.memory.footholds[:, index]))

        # The center of pressure, from the robot's center of mass.
        z = foothold - data.subtree_com[:, self.base.body, 2]
        load = xp.clip(force[:, 2], least, np.inf)
        x = (z * force[:, 0] - torque[:, 1]) / load
        y = (z * force[:, 1] + torque[:, 0]) / load
        motion = data.cvel[:, foot.body]
        velocity = motion[:, 3:] + xp.cross(motion[:, :3], xp.stack([x, y, z], 1))
        loaded = xp.where(is_loaded, 1.0, 0.0)
        return loaded, loaded * xp.linalg.norm(velocity[:, :2], axis=1), sole - foothold, foothold

    def height(self, xp: Any, data: Any) -> Array:
        """Returns the base's height over the ground."""
        footholds = self.contacts(xp, data).footholds
        return self.base.position(data)[:, 2] - footholds.sum(1) / len(self._feet)

    def touches_otherwise(self, xp: Any, data: Any) -> Array:
        """Returns 1 where anything but a foot touches the ground, or another part of the robot."""
        force = xp.zeros_like(data.qpos[:, 0])
        for bodies in self._others:
            force = force + xp.abs(data.cfrc_ext[:, list(bodies), 3:].sum(1)).sum(1)
        return xp.where(force > TOUCHING * self.base.weight, 1.0, 0.0)
