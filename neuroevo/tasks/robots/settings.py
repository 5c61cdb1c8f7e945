"""The arguments of the robot tasks. Those that are left unset are worked out from the model."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from neuroevo.errors import UserError, unknown
from neuroevo.settings.fields import Settings, canonical_key, fields_of, option


def _require_length(name: str, values: tuple[float, ...], length: int, what: str) -> None:
    if values and len(values) != length:
        raise UserError(f"{name}={list(values)} must be {length} numbers: {what}")


@dataclass(frozen=True)
class RobotSettings(Settings):
    base: str | None = option(None, "the body with the free joint")
    forward: tuple[float, ...] = option((), "the forward direction, in the base's axes")
    control_period: float = option(0.02, "seconds between actions", above=0, high=0.1)
    randomize: bool = option(True, "whether there are noise, latency, pushes and varied models")
    noise: float = option(1.0, "scale of the sensors' noise", low=0, high=100)
    latency: int = option(1, "control steps by which the actuators lag", low=0, high=10)
    push: float = option(0.5, "the largest push, in m/s", low=0, high=100)
    push_every: float = option(5.0, "seconds between pushes", above=0, high=1e4)
    mass_spread: float = option(0.1, "share by which each body's mass varies", low=0, high=0.9)
    gain_spread: float = option(0.1, "share by which each actuator's gains vary", low=0, high=0.9)
    collisions: str = option(
        "reduced", "which collisions the fused engine has", choices=("reduced", "all")
    )
    actuators: str = option(
        "exact", "how closely the task follows the actuators", choices=("exact", "simplified")
    )

    def check(self) -> None:
        _require_length("forward", self.forward, 3, "x, y and z")

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Reads the settings from an env's arguments, with errors that name --env-args."""
        fields = fields_of(cls)
        values = {}
        for key, value in arguments.items():
            name = canonical_key(key)
            if name not in fields:
                raise unknown("env argument", key, ["model", *fields])
            values[name] = dataclasses.replace(fields[name], name=f"env_args {name}").read(value)
        if values.get("randomize") is False:
            return cls(**cls.without_randomness() | values)
        return cls(**values)

    @classmethod
    def without_randomness(cls) -> dict[str, Any]:
        return dict.fromkeys(["noise", "latency", "push", "mass_spread", "gain_spread"], 0)


@dataclass(frozen=True)
class WalkSettings(RobotSettings):
    command: tuple[float, ...] = option((), "one command for every episode")
    speeds: tuple[float, ...] = option((), "the largest commands that are drawn", low=0, high=100)
    frequency: float | None = option(None, "gait cycles per second", above=0, high=10)
    step_height: float | None = option(None, "how high a foot is lifted, in m", above=0, high=10)
    kp: tuple[float, ...] = option((), "the servos' stiffness, in N m/rad", above=0)
    kd: tuple[float, ...] = option((), "the servos' damping, in N m s/rad", low=0)
    friction: tuple[float, ...] = option((0.4, 1.0), "range of the feet's friction", above=0)

    def check(self) -> None:
        super().check()
        parts = "forward speed, sideways speed and turn rate"
        _require_length("command", self.command, 3, parts)
        _require_length("speeds", self.speeds, 3, parts)
        _require_length("friction", self.friction, 2, "the lowest and the highest")

    @classmethod
    def without_randomness(cls) -> dict[str, Any]:
        return super().without_randomness() | {"friction": ()}


@dataclass(frozen=True)
class HoverSettings(RobotSettings):
    distance: float = option(1.0, "the farthest start from the point, in m", low=0, high=100)
    tilt: float = option(30.0, "the largest tilt at the start, in degrees", low=0, high=80)
    speed: float = option(1.0, "the highest speed at the start, in m/s", low=0, high=100)
