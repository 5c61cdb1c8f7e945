"""Draws a MuJoCo world off screen, with whichever OpenGL back end works here."""

import functools
import importlib
import os
import subprocess
import sys
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.system.resources import has_display

_TRAVELING = [int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_SLIDE)]
_TRIAL = """
import mujoco
context = mujoco.GLContext(16, 16)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100).free()
context.free()
"""


def _works(backend: str) -> bool:
    """Tried in another process, since a broken driver may crash, and PyOpenGL keeps its first choice."""
    environment = os.environ | {"MUJOCO_GL": backend}
    try:
        trial = subprocess.run(
            [sys.executable, "-c", _TRIAL], env=environment, capture_output=True, timeout=60
        )
    except subprocess.TimeoutExpired:
        return False
    return trial.returncode == 0


@functools.cache
def gl_backend() -> str:
    usual = {"linux": ["egl", *["glfw"] * has_display(), "osmesa"], "darwin": ["cgl"]}.get(
        sys.platform, ["glfw"]
    )
    chosen = os.environ.get("MUJOCO_GL", "").strip().lower()
    for backend in sorted(usual, key=lambda name: name != chosen):
        if _works(backend):
            return backend
    raise UserError(
        f"MuJoCo cannot draw, since no OpenGL back end works here (tried {', '.join(usual)}); "
        "on Debian or Ubuntu run: apt install libosmesa6"
    )


def _radius(model: mujoco.MjModel, root: int) -> float:
    """Of a sphere around a robot at rest. The model's own extent counts the scenery too."""
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    mujoco.mj_comPos(model, data)
    reaches = np.linalg.norm(data.geom_xpos - data.subtree_com[root], axis=1) + model.geom_rbound
    return (
        float(reaches[model.body_rootid[model.geom_bodyid] == root].max(initial=0))
        or model.stat.extent
    )


def _camera(model: mujoco.MjModel, view: Mapping[str, Any]) -> mujoco.MjvCamera:
    """The model's camera that follows its robot, or else the task's view, or else one that follows the first body."""
    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    following = [
        index
        for index in range(model.ncam)
        if model.cam_mode[index] != mujoco.mjtCamLight.mjCAMLIGHT_FIXED
    ]
    if following or (model.ncam and not view):
        camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, [*following, 0][0]
    elif view:
        for name, value in view.items():
            setattr(camera, name, value)
    elif len(
        roams := np.flatnonzero(
            np.isin(model.jnt_type, _TRAVELING) & ~model.jnt_limited.astype(bool)
        )
    ):
        root = model.body_rootid[model.jnt_bodyid[roams[0]]]
        camera.type, camera.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, root
        camera.distance, camera.elevation = 4 * _radius(model, root), -20
    return camera


def _keep_floors_underfoot(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """A plane is endless but is drawn with edges. A tiled one follows a robot that nears them, by whole tiles."""
    for geom in np.flatnonzero(
        (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & (model.geom_matid >= 0)
    ):
        material, reach = model.geom_matid[geom], model.geom_size[geom, :2]
        repeats = model.mat_texrepeat[material]
        if model.mat_texid[material].max() >= 0 and reach.all() and repeats.all():
            tile = 2 / repeats * (1 if model.mat_texuniform[material] else reach)
            axes = data.geom_xmat[geom].reshape(3, 3)[:, :2]
            robot = (data.subtree_com[0] - data.geom_xpos[geom]) @ axes
            data.geom_xpos[geom] += axes @ (
                np.round((robot - robot.clip(-reach / 2, reach / 2)) / tile) * tile
            )


class Scene:
    def __init__(self, model: mujoco.MjModel, width: int, view: Mapping[str, Any]) -> None:
        self.model, self.height, self.width = model.__copy__(), width * 3 // 4, width
        self.data, self.camera = mujoco.MjData(self.model), _camera(self.model, view)
        self.model.vis.global_.offwidth, self.model.vis.global_.offheight = self.width, self.height
        self.gl = importlib.import_module(f"mujoco.{gl_backend()}").GLContext(
            self.width, self.height
        )
        self.gl.make_current()
        from OpenGL import GL

        # Without a GPU, shadows, reflections and smoothing take most of the time.
        plain = b"llvmpipe" in GL.glGetString(GL.GL_RENDERER)
        if plain:
            self.model.vis.quality.offsamples = 0
        self.context = mujoco.MjrContext(self.model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.context)
        self.scene = mujoco.MjvScene(self.model, 10_000)
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            self.scene.flags[flag] = not plain

    def draw(self, state: Mapping[str, Any]) -> np.ndarray:
        """`state` has fields of MjData, such as qpos. Gives RGB [height, width, 3]."""
        model, data = self.model, self.data
        for name, values in state.items():
            getattr(data, name)[:] = values
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight, mujoco.mj_tendon):
            stage(model, data)
        _keep_floors_underfoot(model, data)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            model, data, mujoco.MjvOption(), None, self.camera, everything, self.scene
        )
        area, pixels = (
            mujoco.MjrRect(0, 0, self.width, self.height),
            np.empty((self.height, self.width, 3), np.uint8),
        )
        self.gl.make_current()
        mujoco.mjr_render(area, self.scene, self.context)
        mujoco.mjr_readPixels(pixels, None, area, self.context)
        return pixels[::-1].copy()

    def close(self) -> None:
        self.gl.make_current()
        self.context.free()
        self.gl.free()
