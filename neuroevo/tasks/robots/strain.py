"""How hard a robot's servos work: torques and speeds against their limits, and power."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neuroevo.tasks.measures import Bound, Measures
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.robots.servos import Servos

FREE_SHARE = 0.8  # of a limit, below which there is no penalty
SATURATED = 0.99
MEASURES = ("torque_share", "at_torque_limit", "speed_share", "over_speed_limit", "power")
BOUNDS = {
    "at_torque_limit": Bound(0.05, "a motor is too weak for this motion"),
    "over_speed_limit": Bound(0.01, "a joint is too slow for this motion; see joint_speed"),
}


def largest(xp: Any, values: Array) -> Array:
    """Returns the maximum over axis 1."""
    result = values[:, 0]
    for column in range(1, values.shape[1]):
        result = xp.maximum(result, values[:, column])
    return result


class Strain:
    """Each actuator must be a direct drive. `speed_limits` are in rad/s."""

    fields = ("actuator_force", "actuator_velocity")

    def __init__(self, servos: Servos, speed_limits: np.ndarray) -> None:
        with np.errstate(divide="ignore"):
            self._per_torque = np.nan_to_num(1 / servos.torque_limits, posinf=0.0, neginf=0.0)
        self._per_speed = 1 / speed_limits

    def _shares(self, xp: Any, data: Any) -> tuple[Array, Array]:
        """Returns each joint's torque and speed, as shares of their limits."""
        either_way = (data.actuator_force * xp.asarray(each) for each in self._per_torque.T)
        return xp.maximum(*either_way), xp.abs(data.actuator_velocity) * xp.asarray(self._per_speed)

    def power(self, xp: Any, data: Any) -> Array:
        """Returns the mechanical power in W. Braking counts too, since few drives recover it."""
        return xp.abs(data.actuator_force * data.actuator_velocity).sum(1)

    def penalties(self, xp: Any, data: Any) -> Mapping[str, Array]:
        torque, speed = (
            xp.clip(share - FREE_SHARE, 0.0, 1.0).sum(1) for share in self._shares(xp, data)
        )
        return {"torque": -torque, "joint_speed": -speed}

    def measures(self, xp: Any, data: Any) -> Measures:
        torque, speed = (largest(xp, share) for share in self._shares(xp, data))
        return {
            "torque_share": torque,
            "at_torque_limit": xp.where(torque > SATURATED, 1.0, 0.0),
            "speed_share": speed,
            "over_speed_limit": xp.where(speed > 1.0, 1.0, 0.0),
            "power": self.power(xp, data),
        }
