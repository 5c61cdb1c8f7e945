"""How fast a walker of a given size goes. Robots move alike at one Froude number, v^2 / (g h)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroevo.tasks.robots.legged.legs import Legs
from neuroevo.tasks.robots.settings import WalkSettings

# For hips at this height.
HEIGHT = 0.28
SPEEDS = np.array([1.5, 0.8, 1.2])
FREQUENCY = 3.6
STEP_HEIGHT = 0.05
ROUGH_FREQUENCY = 3.0
ROUGH_STEP_HEIGHT = 0.09

BIPED_SHARES = (0.25, 0.5)  # of the sideways speed and the turn rate
BIPED_TOP_SPEED = 1.0  # m/s


@dataclass(frozen=True)
class Pace:
    factor: float  # on speeds; times shrink by it
    units: np.ndarray  # of a miss of the forward speed, the sideways speed and the turn rate
    speeds: np.ndarray  # the largest commands
    frequency: float
    step_height: float

    @classmethod
    def of(
        cls,
        legs: Legs,
        settings: WalkSettings,
        is_level: bool,
        kp: float = math.inf,
        share: float = 1.0,
    ) -> Self:
        """Scales whatever the settings leave open. A `share` below 1 slows that down.

        `kp` is the stiffness of the legs' servos.
        """
        height = legs.height
        factor = round(math.sqrt(height / HEIGHT), 1)
        units = np.array([factor, factor, 1 / factor])
        frequency, step_height = (
            (FREQUENCY, STEP_HEIGHT) if is_level else (ROUGH_FREQUENCY, ROUGH_STEP_HEIGHT)
        )
        step_height = step_height * height / HEIGHT
        if len(legs.feet) == 2:
            units *= (settings.biped_speed, *BIPED_SHARES)
            if settings.biped_speed <= WalkSettings.biped_speed:
                units[0] = min(units[0], BIPED_TOP_SPEED / SPEEDS[0])
            step_height /= 2
        elif not is_level:  # a soft leg springs back more slowly from each edge that it meets
            units[:2] *= min(round(math.sqrt(kp / (legs.base.weight * height)), 1), 1.0)
        return cls(
            factor=factor,
            units=units * share,
            speeds=np.array(settings.speeds or (SPEEDS * units * share).round(2)),
            frequency=settings.frequency or round(frequency * share / factor, 2),
            step_height=settings.step_height or step_height,
        )
