"""The arguments of the robot tasks. Those that are left unset are worked out from the model."""

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from neuroevo.errors import UserError, unknown
from neuroevo.settings.fields import Settings, canonical_key, fields_of, option

TERRAINS = ("bumps", "slopes", "steps", "stairs")
WALK_DEFAULTS = "walk_defaults"  # the env argument that reaches a Walk inside a user's own task
_walk_defaults: ContextVar[Mapping[str, Any]] = ContextVar(WALK_DEFAULTS)


@contextmanager
def walk_defaults(arguments: Any) -> Iterator[None]:
    """Gives these arguments to any Walk that is made meanwhile, and that is not given others."""
    if not isinstance(arguments, Mapping):
        raise UserError(f"{WALK_DEFAULTS} must be a table, such as {{stand=false}}")
    token = _walk_defaults.set(arguments)
    try:
        yield
    finally:
        _walk_defaults.reset(token)


def _require_length(name: str, values: tuple[float, ...], length: int, what: str) -> None:
    if values and len(values) != length:
        raise UserError(f"{name}={list(values)} must be {length} numbers: {what}")


@dataclass(frozen=True)
class OnboardSettings(Settings):
    RANDOMNESS: ClassVar[tuple[str, ...]] = (
        "noise",
        "latency",
        "mass_spread",
        "gain_spread",
        "damping_spread",
    )

    control_period: float = option(0.02, "seconds between actions", above=0, high=0.1)
    randomize: bool = option(True, "whether there are noise, latency, pushes and varied models")
    noise: float = option(1.0, "scale of the sensors' noise", low=0, high=100)
    latency: int = option(1, "control steps by which the actuators lag", low=0, high=10)
    latency_spread: int = option(0, "steps by which the latency varies", low=0, high=10)
    mass_spread: float = option(0.1, "share by which each body's mass varies", low=0, high=0.9)
    gain_spread: float = option(0.1, "share by which each actuator's gains vary", low=0, high=0.9)
    damping_spread: float = option(0.0, "share by which the damping varies", low=0, high=0.9)
    collisions: str = option(
        "reduced", "which collisions the fused engine has", choices=("reduced", "all")
    )
    actuators: str = option(
        "exact", "how closely the task follows the actuators", choices=("exact", "simplified")
    )

    @property
    def latencies(self) -> range:
        """The latencies that an episode may have. Their mean is `latency`."""
        spread = min(self.latency_spread, self.latency)
        return range(self.latency - spread, self.latency + spread + 1)

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Reads the settings from an env's arguments, with errors that name --env-args."""
        values = cls._read(arguments)
        if values.get("randomize") is False:
            return cls(**cls._read(dict.fromkeys(cls.RANDOMNESS, 0)) | values)
        return cls(**values)

    @classmethod
    def _read(cls, arguments: Mapping[str, Any]) -> dict[str, Any]:
        fields = fields_of(cls)
        values = {}
        for key, value in arguments.items():
            name = canonical_key(key)
            if name not in fields:
                raise unknown("env argument", key, ["model", *fields])
            values[name] = dataclasses.replace(fields[name], name=f"env_args {name}").read(value)
        return values


@dataclass(frozen=True)
class ServoSettings(OnboardSettings):
    """Of a robot whose joints are position servos."""

    RANDOMNESS: ClassVar[tuple[str, ...]] = (*OnboardSettings.RANDOMNESS, "payload")

    latency_spread: int = option(1, "steps by which the latency varies", low=0, high=10)
    damping_spread: float = option(0.3, "share by which the damping varies", low=0, high=0.9)
    payload: float = option(0.1, "the largest load, as a share of the mass", low=0, high=10)
    kp: tuple[float, ...] = option((), "the servos' stiffness, in N m/rad", above=0)
    kd: tuple[float, ...] = option((), "the servos' damping, in N m s/rad", low=0)
    joint_speed: tuple[float, ...] = option((), "the joints' speed limits, in rad/s", above=0)
    penalties: float = option(1.0, "scale of the penalties that spare the robot", low=0, high=100)


@dataclass(frozen=True)
class RobotSettings(OnboardSettings):
    """Of a robot with a free base."""

    RANDOMNESS: ClassVar[tuple[str, ...]] = (*OnboardSettings.RANDOMNESS, "push")

    base: str | None = option(None, "the body with the free joint")
    forward: tuple[float, ...] = option((), "the forward direction, in the base's axes")
    push: float = option(0.5, "the largest push, in m/s", low=0, high=100)
    push_every: float = option(5.0, "seconds between pushes", above=0, high=1e4)

    def check(self) -> None:
        _require_length("forward", self.forward, 3, "x, y and z")


@dataclass(frozen=True)
class WalkSettings(ServoSettings, RobotSettings):
    RANDOMNESS: ClassVar[tuple[str, ...]] = (*ServoSettings.RANDOMNESS, "push")

    layout: str = option(
        "derived", "how the legs and the ground are found", choices=("derived", "as-written")
    )
    terrain: str = option("model", "the ground", choices=("model", "rough", *TERRAINS))
    roughness: float = option(1.0, "scale of the terrain's heights", above=0, high=3)
    timestep: str = option("longest", "that of the fused engine", choices=("longest", "model"))
    stand: bool = option(True, "whether the gait stops at zero command")
    history: int | None = option(None, "earlier steps whose readings are inputs", low=0, high=20)
    command: tuple[float, ...] = option((), "one command for every episode")
    speeds: tuple[float, ...] = option((), "the largest commands that are drawn", low=0, high=100)
    biped_speed: float = option(0.5, "share of a quadruped's forward speed", above=0, high=10)
    frequency: float | None = option(None, "gait cycles per second", above=0, high=10)
    step_height: float | None = option(None, "how high a foot is lifted, in m", above=0, high=10)
    friction: tuple[float, ...] = option((0.4, 1.0), "range of the feet's friction", above=0)

    def check(self) -> None:
        super().check()
        parts = "forward speed, sideways speed and turn rate"
        _require_length("command", self.command, 3, parts)
        _require_length("speeds", self.speeds, 3, parts)
        _require_length("friction", self.friction, 2, "the lowest and the highest")
        if self.layout == "as-written" and self.terrain != "model":
            raise UserError("layout=as-written has a flat floor, and so takes no terrain")

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        values = cls._read(_walk_defaults.get({})) | cls._read(arguments)
        steady = {"friction": ()} if values.get("randomize") is False else {}
        return super().from_arguments(steady | values)


@dataclass(frozen=True)
class HoverSettings(RobotSettings):
    distance: float = option(1.0, "the farthest start from the point, in m", low=0, high=100)
    tilt: float = option(30.0, "the largest tilt at the start, in degrees", low=0, high=80)
    speed: float = option(1.0, "the highest speed at the start, in m/s", low=0, high=100)


@dataclass(frozen=True)
class ReachSettings(ServoSettings):
    payload: float = option(0.05, "the largest load, as a share of the mass", low=0, high=10)
    collisions: str = option(
        "all", "which collisions the fused engine has", choices=("reduced", "all")
    )
    site: str | None = option(None, "the site, or else the body, that is taken to the point")
    point: tuple[float, ...] = option((), "one point for every episode, in the world's axes")
    spread: float = option(1.0, "rad by which the points' poses differ from home", above=0, high=4)

    def check(self) -> None:
        _require_length("point", self.point, 3, "x, y and z")
