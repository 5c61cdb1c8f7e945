"""solref and solimp: a constraint's spring, damper and impedance."""

from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Symbol, Value
from neuroevo.physics.model import Flag, Model


def _raised(x: Value, power: Value) -> Value:
    if not isinstance(power, Symbol) and power in (1, 2, 3, 4):
        return x**power
    return xp.exp(power * xp.log(xp.maximum(x, 1e-20)))


class Softness(NamedTuple):
    stiffness: Value
    damping: Value
    # The impedance goes from `low` to `low + rise` as the depth goes from 0 to 1 / `inverse_width`.
    low: Value
    rise: Value
    inverse_width: Value
    midpoint: Value
    power: Value
    before: Value  # the factors of the two curves that meet at the midpoint
    after: Value

    def impedance(self, distance: Value) -> Value:
        x = xp.minimum(abs(distance) * self.inverse_width, 1.0)
        is_before = xp.less_equal(x, self.midpoint)
        curve = _raised(xp.where(is_before, x, 1 - x), self.power)
        share = xp.where(is_before, curve * self.before, 1 - curve * self.after)
        return self.low + share * self.rise

    def spring(self, distance: Value) -> Value:
        """Returns the part of -aref that comes from the distance."""
        return self.impedance(distance) * (distance * self.stiffness)

    def efc_D(self, distance: Value) -> Value:
        """Returns efc_D, times the row's inverse weight."""
        impedance = self.impedance(distance)
        return impedance / (1 - impedance)

    @property
    def peak_efc_D(self) -> Value:
        return xp.maximum(self.efc_D(0.0), self.efc_D(1 / self.inverse_width))


def has_mixed_signs(solref: np.ndarray) -> bool:
    """Returns whether solref is in neither of its two formats. MuJoCo then takes the default."""
    return bool((solref[0] > 0) != (solref[1] > 0))


def softness_of(model: Model, solref: np.ndarray, solimp: np.ndarray) -> Softness:
    if has_mixed_signs(solref):
        solref = np.empty(mujoco.mjNREF)
        mujoco.mj_defaultSolRefImp(solref, np.empty(mujoco.mjNIMP))
    low, high, midpoint = np.clip(solimp[[0, 1, 3]], mujoco.mjMINIMP, mujoco.mjMAXIMP)
    if solref[0] > 0:
        time_constant, damping_ratio = solref
        if not model.disables(Flag.mjDSBL_REFSAFE):
            time_constant = max(time_constant, 2 * model.opt.timestep)
        stiffness = 1 / (high * time_constant * damping_ratio) ** 2
        damping = 2 / (high * time_constant)
    else:
        stiffness = -solref[0] / high**2
        damping = -solref[1] / high

    width = solimp[2]
    power = max(1.0, solimp[4])
    if width <= mujoco.mjMINVAL:
        low = high = (low + high) / 2
        width = 1.0
    return Softness(
        stiffness=stiffness,
        damping=damping,
        low=low,
        rise=high - low,
        inverse_width=1 / width,
        midpoint=midpoint,
        power=power,
        before=midpoint ** (1 - power),
        after=(1 - midpoint) ** (1 - power),
    )
