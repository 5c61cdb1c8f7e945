"""Reads a robot's MJCF file, and gives it what a task needs: a floor and a converged solver."""

import functools
import operator
import os
from pathlib import Path
from typing import TypeAlias

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.console import counted, say

Source: TypeAlias = mujoco.MjSpec | str | os.PathLike[str]

_PLANE = mujoco.mjtGeom.mjGEOM_PLANE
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


def spec_of_file(path: Path) -> mujoco.MjSpec:
    """Reads a model file with any suffix. MuJoCo picks its reader by that, so it is shown .xml."""
    shown = str(path.with_suffix(".xml"))
    return mujoco.MjSpec.from_file(shown, include={shown: path.read_bytes()})


def _read(source: Source) -> mujoco.MjSpec:
    if isinstance(source, mujoco.MjSpec):
        return source.copy()
    if not isinstance(source, str | os.PathLike):
        raise UserError(f"model must be the path of an MJCF file, not {source!r:.60}")
    is_text = isinstance(source, str) and source.lstrip().startswith("<")
    path = Path(source).expanduser()
    if not is_text and not path.is_file():
        raise UserError(f"there is no model file {source}")
    text = str(source).encode() if is_text else path.read_bytes()
    if b"<mujoco model" not in text and b"<robot" in text and b"<link" in text:
        raise UserError(
            "the model is a URDF, which has no actuators; save it as MJCF with "
            'mujoco.MjSpec.from_file("robot.urdf").to_xml(), then add a <freejoint/> to its base '
            "and an <actuator> for each joint"
        )
    try:
        if is_text:
            return mujoco.MjSpec.from_string(str(source))
        return spec_of_file(path)
    except ValueError as error:
        raise UserError(f"MuJoCo cannot read the model: {_one_line(error)}") from None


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


def _floor(spec: mujoco.MjSpec) -> mujoco.MjsGeom:
    """Returns the first plane, or else adds one that collides with all that collides at all."""
    for geom in spec.geoms:
        if geom.type == _PLANE:
            return geom
    say("the model has no floor, so a flat one is added")
    bits = functools.reduce(
        operator.or_, (geom.contype | geom.conaffinity for geom in spec.geoms), 1
    )
    name = "floor" if spec.geom("floor") is None else ""
    return spec.worldbody.add_geom(
        name=name, type=_PLANE, size=[0, 0, 0.05], contype=bits, conaffinity=bits, condim=3, group=0
    )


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


def load_robot(source: Source) -> mujoco.MjModel:
    spec = _read(source)
    drop_missing_assets(spec)
    _add_scenery(spec, _floor(spec))
    try:
        model = spec.compile()
    except ValueError as error:
        raise UserError(f"MuJoCo cannot load the model: {_one_line(error)}") from None
    if not (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE).any():
        raise UserError("the model has no free joint; add <freejoint/> to the robot's base body")
    if not model.nu:
        raise UserError(
            "the model has no actuators; in an <actuator> section, add a <position> or <motor> "
            "for each joint, or a <motor> on a site for each rotor"
        )
    if not model.opt.gravity[2] < 0:
        raise UserError('the model must have gravity along -z, as in <option gravity="0 0 -9.81"/>')
    _show_bare_bodies(model)
    _converge_solver(model.opt)
    return model
