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

_TRAVELING_JOINTS = [int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_SLIDE)]
_TRIAL = """
import mujoco
context = mujoco.GLContext(16, 16)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100).free()
context.free()
"""


def _works(backend: str) -> bool:
    """Whether this back end can open a context.

    The trial runs in another process, since a broken driver may crash, and PyOpenGL keeps the
    first back end that it is given.
    """
    environment = os.environ | {"MUJOCO_GL": backend}
    try:
        trial = subprocess.run(
            [sys.executable, "-c", _TRIAL], env=environment, capture_output=True, timeout=60
        )
    except subprocess.TimeoutExpired:
        return False
    return trial.returncode == 0


def _platform_backends() -> list[str]:
    """Lists the back ends that this platform may have, best first."""
    if sys.platform == "linux":
        return ["egl", "glfw", "osmesa"] if has_display() else ["egl", "osmesa"]
    if sys.platform == "darwin":
        return ["cgl"]
    return ["glfw"]


@functools.cache
def gl_backend() -> str:
    """Finds the first OpenGL back end that works, trying the one that MUJOCO_GL names first."""
    backends = _platform_backends()
    preferred = os.environ.get("MUJOCO_GL", "").strip().lower()
    for backend in sorted(backends, key=lambda name: name != preferred):
        if _works(backend):
            return backend
    raise UserError(
        f"MuJoCo cannot draw, since no OpenGL back end works here (tried {', '.join(backends)}); "
        "on Debian or Ubuntu run: apt install libosmesa6"
    )


def _radius(model: mujoco.MjModel, root: int) -> float:
    """Returns the radius of a sphere around the robot with this root body, at rest.

    The model's own extent is only a fallback, since it counts the scenery too.
    """
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    reaches = np.linalg.norm(data.geom_xpos - data.subtree_com[root], axis=1) + model.geom_rbound
    on_robot = model.body_rootid[model.geom_bodyid] == root
    return float(reaches[on_robot].max(initial=0)) or model.stat.extent


def _camera(model: mujoco.MjModel, view: Mapping[str, Any]) -> mujoco.MjvCamera:
    """Chooses the first of these cameras that exists:

    1. a camera of the model that follows a body;
    2. the task's `view`;
    3. the model's first camera;
    4. a camera that tracks the first robot that can travel without limit;
    5. MuJoCo's default free camera.
    """
    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    following = np.flatnonzero(model.cam_mode != mujoco.mjtCamLight.mjCAMLIGHT_FIXED)
    unlimited = ~model.jnt_limited.astype(bool)
    traveling = np.flatnonzero(np.isin(model.jnt_type, _TRAVELING_JOINTS) & unlimited)

    if len(following):
        camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        camera.fixedcamid = int(following[0])
    elif view:
        for name, value in view.items():
            setattr(camera, name, value)
    elif model.ncam:
        camera.type = mujoco.mjtCamera.mjCAMERA_FIXED
        camera.fixedcamid = 0
    elif len(traveling):
        root = model.body_rootid[model.jnt_bodyid[traveling[0]]]
        camera.type = mujoco.mjtCamera.mjCAMERA_TRACKING
        camera.trackbodyid = root
        camera.distance = 4 * _radius(model, root)
        camera.elevation = -20  # degrees
    return camera


def _keep_floors_underfoot(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Moves each tiled plane by whole tiles, so that the robot stays away from its edges.

    A plane is endless to the physics, but is drawn with edges.
    """
    is_plane = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
    has_material = model.geom_matid >= 0
    for geom in np.flatnonzero(is_plane & has_material):
        material = model.geom_matid[geom]
        half_size = model.geom_size[geom, :2]
        repeats = model.mat_texrepeat[material]
        has_texture = model.mat_texid[material].max() >= 0
        if not (has_texture and half_size.all() and repeats.all()):
            continue

        tile = 2 / repeats
        if not model.mat_texuniform[material]:  # the repeats are per plane, not per unit length
            tile = tile * half_size
        axes = data.geom_xmat[geom].reshape(3, 3)[:, :2]
        robot = (data.subtree_com[0] - data.geom_xpos[geom]) @ axes  # in the plane's frame
        overshoot = robot - robot.clip(-half_size / 2, half_size / 2)
        data.geom_xpos[geom] += axes @ (np.round(overshoot / tile) * tile)


class Scene:
    """Draws a copy of `model`, `width` pixels wide at 4:3. `view` has fields of MjvCamera."""

    def __init__(self, model: mujoco.MjModel, width: int, view: Mapping[str, Any]) -> None:
        self.width = width
        self.height = width * 3 // 4
        self.model = model.__copy__()
        self.data = mujoco.MjData(self.model)
        self.camera = _camera(self.model, view)
        self.model.vis.global_.offwidth = self.width
        self.model.vis.global_.offheight = self.height

        backend = importlib.import_module(f"mujoco.{gl_backend()}")
        self.gl = backend.GLContext(self.width, self.height)
        self.gl.make_current()
        from OpenGL import GL

        # Without a GPU, shadows, reflections and smoothing take most of the time.
        in_software = b"llvmpipe" in GL.glGetString(GL.GL_RENDERER)
        if in_software:
            self.model.vis.quality.offsamples = 0
        self.context = mujoco.MjrContext(self.model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self.context)
        self.scene = mujoco.MjvScene(self.model, maxgeom=10_000)
        self.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = not in_software
        self.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = not in_software

    def draw(self, state: Mapping[str, Any]) -> np.ndarray:
        """Draws RGB [height, width, 3] from `state`, which has fields of MjData such as qpos."""
        model = self.model
        data = self.data
        for name, values in state.items():
            getattr(data, name)[:] = values
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        mujoco.mj_tendon(model, data)
        _keep_floors_underfoot(model, data)

        options = mujoco.MjvOption()
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, options, None, self.camera, everything, self.scene)

        viewport = mujoco.MjrRect(0, 0, self.width, self.height)
        pixels = np.empty((self.height, self.width, 3), np.uint8)
        self.gl.make_current()
        mujoco.mjr_render(viewport, self.scene, self.context)
        mujoco.mjr_readPixels(pixels, None, viewport, self.context)
        return pixels[::-1].copy()  # OpenGL's first row is the lowest

    def close(self) -> None:
        self.gl.make_current()
        self.context.free()
        self.gl.free()
