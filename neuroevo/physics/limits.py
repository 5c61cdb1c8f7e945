"""Joint limits, as constraints."""

from dataclasses import dataclass

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.constraints import Softness, Touch
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import Mechanism
from neuroevo.physics.vectors import ZERO, zeros


@dataclass(frozen=True)
class Limit:
    """Both ends of a joint's range, of which only the nearer can be active."""

    softness: Softness
    link: int
    low: float  # with the margin
    high: float
    friction = 0.0
    bodies = (0, 0)

    def _distances(self, pose: Pose, qpos: np.ndarray) -> tuple[Value, Value]:
        position = qpos[pose.mechanism.links[self.link].address]
        return position - self.low, self.high - position

    def near(self, pose: Pose, qpos: np.ndarray) -> Value:
        to_low, to_high = self._distances(pose, qpos)
        return xp.minimum(to_low, to_high) < 0.0

    def touch(self, pose: Pose, qpos: np.ndarray) -> Touch:
        to_low, to_high = self._distances(pose, qpos)
        jacobian = zeros(1, len(pose.mechanism.links))
        jacobian[0, self.link] = xp.where(to_low < to_high, 1.0, -1.0)
        return Touch(xp.minimum(to_low, to_high), jacobian, directions=ZERO[None], arm=ZERO)

    def depends_on_slide(self, mechanism: Mechanism, link: int, axis: np.ndarray) -> bool:
        return link == self.link


def possible_limits(model: mujoco.MjModel) -> list[Limit]:
    limits = []
    for joint in np.flatnonzero(model.jnt_limited & (model.jnt_type != mujoco.mjtJoint.mjJNT_FREE)):
        link = int(model.jnt_dofadr[joint])
        margin = model.jnt_margin[joint]
        low, high = model.jnt_range[joint]
        softness = Softness(
            solref=model.jnt_solref[joint],
            solimp=model.jnt_solimp[joint],
            inverse_weight=model.dof_invweight0[link],
        )
        limits.append(Limit(softness, link, low + margin, high - margin))
    return limits
