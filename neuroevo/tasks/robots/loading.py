"""Reads a robot's file, and gives it what a task needs: a floor and a converged solver."""

import functools
import operator
import os
from pathlib import Path
from typing import TypeAlias

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.console import counted, say
from neuroevo.system.resources import data_folder
from neuroevo.tasks.robots.collisions import fixed_geoms, floor_of
from neuroevo.tasks.robots.urdf import parse_urdf, spec_of_urdf

Source: TypeAlias = mujoco.MjSpec | str | os.PathLike[str]

SHIPPED = ("quadruped", "humanoid", "drone", "arm")  # names that stand for a file

_PLANE = mujoco.mjtGeom.mjGEOM_PLANE
_STEEPEST_FLOOR = 0.5  # the cosine of its slope
_HIDDEN_GROUPS = 3  # MuJoCo draws only the geoms of lower groups
# A solver that stops sooner than this is cut short. physics/support, which tasks may not
# import, has the same two limits, and --sim auto does not fuse a model that is beyond them.
_LEAST_ITERATIONS = 10
_LOOSEST_TOLERANCE = 1e-4
# Such a solver gets MuJoCo's defaults.
_SOLVER_ITERATIONS = 100
_SEARCH_ITERATIONS = 50
_TOLERANCE = 1e-8


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def read_model(source: Source, has_free_base: bool = True) -> mujoco.MjSpec:
    """Reads an MJCF or a URDF, without the files that are missing and only drawn.

    A URDF gets a motor on each joint, and if `has_free_base` a free joint.
    """
    try:
        spec = _read(source, has_free_base)
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"MuJoCo cannot read the model: {_one_line(error)}") from None
    drop_missing_assets(spec)
    return spec


def _read(source: Source, has_free_base: bool) -> mujoco.MjSpec:
    if isinstance(source, mujoco.MjSpec):
        return source.copy()
    if not isinstance(source, str | os.PathLike):
        raise UserError(f"model must be the path of an MJCF or URDF file, not {source!r:.60}")
    if isinstance(source, str) and source.lstrip().startswith("<"):
        robot = parse_urdf(source)
        if robot is None:
            return mujoco.MjSpec.from_string(source)
        return spec_of_urdf(robot, Path(), has_free_base)
    path = Path(source).expanduser()
    if not path.is_file() and source in SHIPPED:
        path = data_folder("envs") / f"robots/{source}.xml"
    if not path.is_file():
        raise UserError(f"there is no model file {source}")
    content = path.read_bytes()
    robot = parse_urdf(content)
    if robot is not None:
        return spec_of_urdf(robot, path.parent, has_free_base)
    shown = str(path.with_suffix(".xml"))  # MuJoCo picks its reader by the suffix
    return mujoco.MjSpec.from_file(shown, include={shown: content})


def _is_missing(spec: mujoco.MjSpec, asset: mujoco.MjsMesh | mujoco.MjsTexture) -> bool:
    is_mesh = isinstance(asset, mujoco.MjsMesh)
    folder = asset.compiler.meshdir if is_mesh else asset.compiler.texturedir
    if not asset.file or asset.file in spec.assets:
        return False
    return not Path(spec.modelfiledir, folder, asset.file).exists()


def _drop_missing_meshes(spec: mujoco.MjSpec) -> None:
    missing = {
        mesh.name or Path(mesh.file).stem: mesh for mesh in spec.meshes if _is_missing(spec, mesh)
    }
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    for geom in [geom for geom in spec.geoms if geom.meshname in missing]:
        file = missing[geom.meshname].file
        if geom.contype or geom.conaffinity or geom.name in paired:
            raise UserError(f"the mesh {file} is missing, and the model collides with it")
        has_mass = geom.density > 0 if np.isnan(geom.mass) else geom.mass > 0
        if has_mass and not geom.parent.explicitinertial:
            raise UserError(
                f"the mesh {file} is missing, and its body's mass depends on it; "
                "supply the file, or give the body an <inertial>"
            )
        spec.delete(geom)
    for mesh in missing.values():
        spec.delete(mesh)
    if missing:
        say(f"left out {len(missing)} of the meshes, whose files are missing; they are only drawn")


def _drop_missing_textures(spec: mujoco.MjSpec) -> None:
    missing = [texture for texture in spec.textures if _is_missing(spec, texture)]
    names = {texture.name or Path(texture.file).stem for texture in missing}
    for material in spec.materials:
        material.textures = ["" if name in names else name for name in material.textures]
    for texture in missing:
        spec.delete(texture)
    if missing:
        say(f"left out {counted(len(missing), 'texture')} with no file")


def _compiled(spec: mujoco.MjSpec) -> mujoco.MjModel:
    try:
        return spec.compile()
    except ValueError as error:
        raise UserError(f"MuJoCo cannot load the model: {_one_line(error)}") from None


def add_floor(spec: mujoco.MjSpec, height: float) -> mujoco.MjsGeom:
    """Adds a plane that collides with all that collides at all."""
    bits = functools.reduce(
        operator.or_, (geom.contype | geom.conaffinity for geom in spec.geoms), 1
    )
    name = "floor" if spec.geom("floor") is None else ""
    floor = spec.worldbody.add_geom(name=name, type=_PLANE, size=[0, 0, 0.05], pos=[0, 0, height])
    floor.contype = floor.conaffinity = bits
    floor.condim, floor.group = 3, 0
    return floor


def _floor(spec: mujoco.MjSpec, has_own_ground: bool) -> mujoco.MjsGeom:
    """Returns the model's own floor, or else adds one."""
    model = _compiled(spec)
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    is_plane = model.geom_type == _PLANE
    is_floor = is_plane & (data.geom_xmat[:, 8] > _STEEPEST_FLOOR)
    if is_floor[fixed_geoms(model) if has_own_ground else is_plane].any():
        floor = floor_of(model)
        return next(geom for geom in spec.geoms if geom.id == floor)
    say("the model has no floor, so a flat one is added")
    solids = [geom for geom in fixed_geoms(model) if has_own_ground and not is_plane[geom]]
    ups = data.geom_xmat[solids, 6:]
    centers, halves = np.hsplit(model.geom_aabb[solids], 2)
    bottoms = data.geom_xpos[solids, 2] + (ups * centers - abs(ups) * halves).sum(1)
    return add_floor(spec, bottoms.min(initial=0.0))


def _add_scenery(spec: mujoco.MjSpec, floor: mujoco.MjsGeom) -> None:
    """Adds a light, and floor tiles that show the robot's motion in a video."""
    if not floor.material:
        floor.material = "neuroevo/floor"
        floor.rgba = [0.5, 0.5, 0.5, 1]  # MuJoCo's default, which lets the material decide
        spec.add_texture(
            name=floor.material,
            type=mujoco.mjtTexture.mjTEXTURE_2D,
            builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
            rgb1=[0.25, 0.33, 0.42],
            rgb2=[0.16, 0.22, 0.3],
            width=64,
            height=64,
        )
        material = spec.add_material(name=floor.material, texrepeat=[4, 4], texuniform=True)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = floor.material
    if not spec.lights:
        spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=[0.3, 0.4, -1])


def _show_bare_bodies(model: mujoco.MjModel) -> None:
    """Makes a body that has no mesh to draw show its collision geoms."""
    is_mesh = model.geom_type == mujoco.mjtGeom.mjGEOM_MESH
    with_mesh = model.geom_bodyid[is_mesh & (model.geom_group < _HIDDEN_GROUPS)]
    model.geom_group[~np.isin(model.geom_bodyid, with_mesh)] = 0


def _converge_solver(options: mujoco.MjOption) -> None:
    if options.iterations < _LEAST_ITERATIONS or options.tolerance > _LOOSEST_TOLERANCE:
        say(f"the model cuts its solver short (iterations={options.iterations}); it now converges")
        options.iterations = max(options.iterations, _SOLVER_ITERATIONS)
        options.ls_iterations = max(options.ls_iterations, _SEARCH_ITERATIONS)
        options.tolerance = min(options.tolerance, _TOLERANCE)


def drop_missing_assets(spec: mujoco.MjSpec) -> None:
    """Leaves out the meshes and textures that have no file, if they are only drawn."""
    _drop_missing_meshes(spec)
    _drop_missing_textures(spec)


def read_robot(
    source: Source, has_free_base: bool = True, has_own_ground: bool = False
) -> mujoco.MjSpec:
    """Reads a model, and gives it a floor and a light if it lacks them.

    With `has_own_ground`, a floor must collide, and one that is added goes under all scenery.
    """
    spec = read_model(source, has_free_base)
    _converge_solver(spec.option)
    _add_scenery(spec, _floor(spec, has_own_ground))
    return spec


def compile_robot(spec: mujoco.MjSpec) -> mujoco.MjModel:
    model = _compiled(spec)
    if not model.nu:
        raise UserError(
            "the model has no actuators; in an <actuator> section, add a <position> or <motor> "
            "for each joint, or a <motor> on a site for each rotor"
        )
    if not model.opt.gravity[2] < 0:
        raise UserError('the model must have gravity along -z, as in <option gravity="0 0 -9.81"/>')
    _show_bare_bodies(model)
    return model
