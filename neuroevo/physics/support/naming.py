"""Names a blocker and the elements at fault, in MJCF's words."""

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import mujoco

from neuroevo.physics.model import Model

Object = mujoco.mjtObj
# Where MjModel's name for something is not MJCF's.
_MJCF_NAMES = {
    "jnt": "joint",
    "dof": "joint",
    "eq": "equality",
    "xbody": "body",
    "geom_fluid": 'fluidshape="ellipsoid"',
    "jnt_stiffnesspoly": "a polynomial stiffness",
    "dof_dampingpoly": "a polynomial damping",
    "tendon_stiffnesspoly": "a polynomial stiffness",
    "tendon_dampingpoly": "a polynomial damping",
    "tendon_actfrclimited": "actuatorfrcrange",
    "actuator_history": "nsample (a history)",
    "actuator_ctrlnum": "several controls",
    "actuator_outnum": "several outputs",
    "rk4": "RK4",
    "geomdist": "distance",
    "geomnormal": "normal",
    "geomfromto": "fromto",
    "tendonactfrc": "tendonactuatorfrc",
}


@dataclass(frozen=True)
class Blocker:
    feature: str
    elements: tuple[str, ...]  # those at fault
    remedy: str  # it must say how the physics would differ, unless that is plain

    def __str__(self) -> str:
        """Names the feature and its first few elements."""
        if not self.elements:
            return self.feature
        more = len(self.elements) - 3
        rest = f" and {more} more" if more > 0 else ""
        return f"{self.feature} ({', '.join(self.elements[:3])}{rest})"


def word(constant: enum.Enum) -> str:
    """Strips the prefix of one of MuJoCo's constants: mjGEOM_BOX gives "box"."""
    return constant.name.partition("_")[2].lower()


def mjcf(name: str, otherwise: str | None = None) -> str:
    """Returns MJCF's word for a name of MjModel's."""
    return _MJCF_NAMES.get(name, otherwise or name)


def element_name(model: Any, kind: mujoco.mjtObj, index: int) -> str:
    """Names an element. An unnamed one goes by its number, and by its body if it has one."""
    if kind == Object.mjOBJ_DOF:
        return element_name(model, Object.mjOBJ_JOINT, model.dof_jntid[index])
    name = mujoco.mj_id2name(model, kind, index)
    if name:
        return f'{word(kind)} "{name}"'
    bodies = {Object.mjOBJ_GEOM: model.geom_bodyid, Object.mjOBJ_JOINT: model.jnt_bodyid}
    if kind in bodies:
        body = element_name(model, Object.mjOBJ_BODY, bodies[kind][index])
        return f"{word(kind)} {index} of {body}"
    return f"{word(kind)} {index}"


def blame(
    model: Model, feature: str, kind: mujoco.mjtObj, at_fault: Iterable[int], remedy: str
) -> Iterator[Blocker]:
    """Yields a blocker, if any element is at fault."""
    names = dict.fromkeys(element_name(model.compiled, kind, index) for index in at_fault)
    if names:
        yield Blocker(feature, tuple(names), remedy)
