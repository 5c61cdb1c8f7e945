"""A compiled model's numbers as the engine takes them."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

Flag = mujoco.mjtDisableBit

GEOM_SHAPES = ("geom_pos", "geom_quat", "geom_size")  # these vary only for a geom that cannot move
# The fields whose elements may be symbols, and so differ from world to world.
VARIABLE_FIELDS = (
    "body_mass",
    "body_inertia",
    "body_ipos",
    "geom_friction",
    "pair_friction",
    "dof_damping",
    "dof_armature",
    "dof_frictionloss",
    "actuator_gainprm",
    "actuator_biasprm",
    *GEOM_SHAPES,
)
# These may be too. mj_setConst works them out of the masses and inertias.
INVERSE_WEIGHTS = ("body_invweight0", "dof_invweight0", "tendon_invweight0")
GEOM_BOUNDS = ("geom_rbound", "geom_aabb")  # and these out of the sizes

_FRICTION = ("dof_frictionloss", "tendon_frictionloss")
_LIMITS = ("jnt_limited", "tendon_limited")
# What is as good as zero when all of these flags are disabled.
_SWITCHED_OFF = {
    (Flag.mjDSBL_CONSTRAINT,): (*_FRICTION, *_LIMITS, "eq_active0"),
    (Flag.mjDSBL_EQUALITY,): ("eq_active0",),
    (Flag.mjDSBL_FRICTIONLOSS,): _FRICTION,
    (Flag.mjDSBL_LIMIT,): _LIMITS,
    (Flag.mjDSBL_SPRING,): ("jnt_stiffness", "tendon_stiffness"),
    (Flag.mjDSBL_DAMPER,): ("dof_damping", "tendon_damping"),
    (Flag.mjDSBL_SPRING, Flag.mjDSBL_DAMPER): ("body_gravcomp", "density", "viscosity"),
    (Flag.mjDSBL_GRAVITY,): ("gravity",),
    (Flag.mjDSBL_CLAMPCTRL,): ("actuator_ctrllimited",),
    (Flag.mjDSBL_ACTUATION,): ("actuator_gainprm", "actuator_biasprm"),
}


class Model:
    """Has MjModel's attributes, less what the option flags switch off.

    `varied` replaces some of the fields that are listed above with arrays that hold symbols.
    """

    def __init__(
        self, compiled: mujoco.MjModel, varied: Mapping[str, np.ndarray] | None = None
    ) -> None:
        self.compiled = compiled
        self.gravity = compiled.opt.gravity
        self.density = compiled.opt.density
        self.viscosity = compiled.opt.viscosity
        for name, values in (varied or {}).items():
            if name not in VARIABLE_FIELDS + INVERSE_WEIGHTS + GEOM_BOUNDS:
                raise ValueError(f"{name} cannot differ by world")
            setattr(self, name, values)
        for flags, names in _SWITCHED_OFF.items():
            if all(map(self.disables, flags)):
                for name in names:
                    setattr(self, name, np.zeros(np.shape(getattr(self, name)))[()])

    def __getattr__(self, name: str) -> Any:
        return getattr(self.compiled, name)

    def disables(self, flag: mujoco.mjtDisableBit) -> bool:
        return bool(self.compiled.opt.disableflags & int(flag))

    def subtree(self, body: int) -> range:
        """Returns the body and its descendants, which MuJoCo numbers in a row."""
        end = body + 1
        while end < self.nbody and self.body_parentid[end] >= body:
            end += 1
        return range(body, end)
