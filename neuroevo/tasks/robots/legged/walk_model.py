"""Prepares a walker's model: its ground, and which collisions training keeps."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.settings.fields import canonical_key
from neuroevo.system.console import each_message_once, muted
from neuroevo.tasks.robots.base import Base
from neuroevo.tasks.robots.collisions import with_fewer_collisions
from neuroevo.tasks.robots.ground.ground import Ground
from neuroevo.tasks.robots.ground.terrain import Terrain
from neuroevo.tasks.robots.legged.base_frame import right_base_frame
from neuroevo.tasks.robots.legged.legs import Legs
from neuroevo.tasks.robots.legged.pace import Pace
from neuroevo.tasks.robots.loading import Source, add_floor, compile_robot, read_robot
from neuroevo.tasks.robots.settings import TERRAINS, WalkSettings


def read_walker(source: Source, base: str | None, is_derived: bool = True) -> mujoco.MjSpec:
    spec = read_robot(source, has_own_ground=is_derived)
    if is_derived:
        right_base_frame(spec, Base(compile_robot(spec), base))
    return spec


def walker_kind(arguments: Mapping[str, Any]) -> str | None:
    """Names the folder of envs/ whose preset suits robot/walk with these arguments, if one does."""
    given = {canonical_key(key): value for key, value in arguments.items()}
    # The task itself will report what it finds, or what is wrong.
    with muted(True), each_message_once(), suppress(UserError, TypeError):
        spec = read_walker(given["model"], given.get("base"))
        base = Base(compile_robot(spec), given.get("base"))
        legs = Legs(base, given.get("pose"), given.get("feet", ()))
        if len(legs.feet) == 2:
            has_terrain = given.get("terrain", "model") != "model"
            is_level = not has_terrain and Ground(legs, is_floor_only=False).is_level
            return "biped" if is_level else "rough_biped"
    return None


def add_terrain(
    spec: mujoco.MjSpec, floor: mujoco.MjsGeom, legs: Legs, settings: WalkSettings, seconds: float
) -> Terrain:
    """Replaces the floor with ground that is wide enough for episodes of so many seconds."""
    has_objects = legs.model.ntree > 1
    if has_objects or not Ground(legs, is_floor_only=False).is_level:
        raise UserError(
            f"terrain={settings.terrain} replaces a level floor, and this model has ground or "
            "objects of its own; leave out terrain to train on that, or use the robot's file "
            "without its scenery"
        )
    kinds = TERRAINS if settings.terrain == "rough" else [settings.terrain]
    top_speed = float(np.linalg.norm(Pace.of(legs, settings, is_level=False).speeds[:2]))
    terrain = Terrain(kinds, legs.height, settings.roughness, reach=top_speed * seconds)
    terrain.replace_floor(spec, floor)
    spec.stat.extent = legs.model.stat.extent  # or a camera would clip all that is near it
    add_floor(spec, floor.pos[2] - legs.height).material = floor.material
    return terrain


def training_collisions(ground: Ground, has_terrain: bool, has_shins: bool) -> mujoco.MjModel:
    """Returns a copy of the model with the collisions that a walker's training needs.

    Height fields meet the feet alone, since any other geom on one costs as much as all the rest.
    """
    model, legs = ground.model, ground.legs
    roles = np.full(model.ngeom, "scenery" if has_shins else "nothing", object)
    roles[model.geom_type == mujoco.mjtGeom.mjGEOM_HFIELD] = "field" if has_shins else "nothing"
    roles[ground.base.floor] = "nothing" if has_terrain else "floor"
    roles[np.isin(model.geom_bodyid, ground.base.bodies)] = "part"
    if has_shins:
        ends = model.body_weldid[[foot.body for foot in legs.feet]]
        roles[np.isin(model.body_weldid[model.geom_bodyid], ends)] = "shin"
    roles[legs.soles] = "foot"
    pairs = {("foot", each) for each in ("floor", "field", "scenery")}
    pairs |= {("scenery", each) for each in ("floor", "field", "scenery", "part", "shin")}
    pairs.add(("shin", "floor"))
    if len(legs.feet) == 2:
        pairs.add(("foot", "foot"))
    return with_fewer_collisions(model, roles, lambda *pair: pair in pairs)
