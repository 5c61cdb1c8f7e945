"""The mirror images of the fields of MjData that Gymnasium's tasks observe, when y becomes -y."""

from collections.abc import Mapping

import mujoco
import numpy as np

from neuroevo.controllers.segment import Mirror
from neuroevo.tasks.mirror import read_mirror

_SPATIAL = (-1, 1, -1, 1, -1, 1)  # a rotation, then a translation
_BODY_SIGNS = {"cinert": (1, 1, 1, -1, 1, -1, 1, -1, 1, 1), "cvel": _SPATIAL, "cfrc_ext": _SPATIAL}


def field_mirror(model: mujoco.MjModel, field: str, joints: Mapping[str, str]) -> Mirror:
    """Leaves out the world's body, or the free joint's forces. `joints` mirrors the hinges."""
    if field == "qfrc_actuator":
        names = [model.joint(joint).name for joint in range(1, model.njnt)]
        return read_mirror(joints, names, "joint_mirror")
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    # A body and the one welded to it may share a place, so their masses tell them apart.
    places = np.column_stack([data.xipos, model.body_mass])[1:]
    distances = np.linalg.norm(places[:, None] * (1, -1, 1, 1) - places, axis=2)
    signs = _BODY_SIGNS[field]
    partners = distances.argmin(1)[:, None] * len(signs) + np.arange(len(signs))
    return Mirror(partners.ravel(), np.tile(signs, len(places)))
