"""The limits on a MuJoCo task's timestep and on its physics steps per action."""

import math
from numbers import Integral
from typing import Any

from neuroevo.errors import UserError

MIN_TIMESTEP = 1e-6  # seconds
MAX_FRAME_SKIP = 10_000


def check_timestep(timestep: float) -> None:
    if not MIN_TIMESTEP <= timestep < math.inf:
        raise UserError(
            f"the model's timestep is {timestep:g} s, and must be at least {MIN_TIMESTEP:g} s"
        )


def check_frame_skip(frame_skip: Any) -> None:
    if not isinstance(frame_skip, Integral) or not 1 <= int(frame_skip) <= MAX_FRAME_SKIP:
        raise UserError(
            f"frame_skip={frame_skip!r} must be a whole number from 1 to {MAX_FRAME_SKIP:,}; "
            "it is how many of the model's timesteps an action lasts"
        )
