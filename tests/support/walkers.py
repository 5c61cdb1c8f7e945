"""A subclass as the tutorial has it, with a constructor that takes no arguments."""

import neuroevo


class ThriftyWalk(neuroevo.Walk):
    fields = (*neuroevo.Walk.fields, "actuator_force", "actuator_velocity")

    def __init__(self):
        super().__init__(push=0.2)

    def reward(self, xp, data, action, velocity):
        power = xp.abs(data.actuator_force * data.actuator_velocity).sum(1)
        return {**super().reward(xp, data, action, velocity), "power": -0.001 * power}
