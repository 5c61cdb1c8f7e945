"""A task for a robot with a free base, which senses its own motion and is pushed now and then."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.robots.base import Base
from neuroevo.tasks.robots.onboard_task import OnboardTask
from neuroevo.tasks.robots.settings import RobotSettings

GYRO_NOISE = 0.2  # rad/s
GRAVITY_NOISE = 0.05


class RobotTask(OnboardTask):
    settings: RobotSettings

    def _fit(self, is_new_model: bool) -> None:
        super()._fit(is_new_model)
        self.base = Base(self.model, self.settings.base)
        self.bodies = self.base.bodies

    @property
    def _push_steps(self) -> int:
        return max(1, round(self.settings.push_every / self.dt))

    def sense_base(self, xp: Any, data: Any) -> dict[str, Array]:
        """Returns the readings of the base's inertial sensor."""
        return {
            "gyro": self.noisy(data, self.base.gyro(data), GYRO_NOISE),
            "gravity": self.noisy(data, self.base.gravity(xp, data), GRAVITY_NOISE),
        }

    def start_memory(self, random: np.random.Generator) -> Mapping[str, Any]:
        return {**super().start_memory(random), "steps_to_push": random.integers(self._push_steps)}

    def velocity_push(self, xp: Any, data: Any) -> Array | None:
        if not self.settings.push:
            return None
        is_due = xp.less(data.memory.steps_to_push, 0.5)
        speed = data.random.uniform(0.0, self.settings.push)
        speed = xp.where(is_due, speed, xp.zeros_like(speed))
        angle = data.random.uniform(0.0, 2 * np.pi)
        others = [xp.zeros_like(speed)] * self.base.velocity_in_qvel.start
        return xp.stack([*others, speed * xp.cos(angle), speed * xp.sin(angle)], 1)

    def next_memory(self, xp: Any, data: Any, action: Array) -> Mapping[str, Array]:
        left = data.memory.steps_to_push - 1.0
        return {
            **super().next_memory(xp, data, action),
            "steps_to_push": xp.where(xp.less(left, -0.5), left + self._push_steps, left),
        }
