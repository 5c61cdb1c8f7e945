"""A legged robot as a task sees it: what is derived from its model, and its own code."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from neuroevo.errors import UserError
from neuroevo.system.console import say, warn
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.mujoco.mujoco_task import overridable_property
from neuroevo.tasks.robots import strain
from neuroevo.tasks.robots.base import Base
from neuroevo.tasks.robots.ground.footing import Footing, separate_shins
from neuroevo.tasks.robots.ground.ground import Ground
from neuroevo.tasks.robots.ground.terrain import Terrain
from neuroevo.tasks.robots.legged.gait import Gait
from neuroevo.tasks.robots.legged.legs import Legs
from neuroevo.tasks.robots.legged.pace import Pace
from neuroevo.tasks.robots.legged.stance import find_forward, mirrored_actuators
from neuroevo.tasks.robots.legged.timestep import fewest_steps
from neuroevo.tasks.robots.legged.walk_controller import SERVO_LAG, WalkController
from neuroevo.tasks.robots.legged.walk_model import add_terrain, read_walker, training_collisions
from neuroevo.tasks.robots.loading import Source, compile_robot
from neuroevo.tasks.robots.onboard_task import Output
from neuroevo.tasks.robots.robot_task import RobotTask
from neuroevo.tasks.robots.servos import make_servos
from neuroevo.tasks.robots.settings import WalkSettings

LARGEST_CORRECTION = 0.5  # rad, by which the policy may change the gait's targets
USUAL_JOINT_SPEED = 30.0  # rad/s at a pace of 1, for a joint with no stated limit
LONGEST_TIMESTEP = 0.005  # s at a pace of 1
# A subclass that has one of its own may not be symmetric.
_SYMMETRIC_HOOKS = ("sense", "observe", "observe_onboard", "act_onboard", "reward")


class Walker(RobotTask):
    """Fits a gait and its controller to a model. `Walk` adds the episodes and their reward."""

    settings: WalkSettings

    def __init__(
        self, model: Source | None = None, pose: Any = None, feet: Sequence[str] = (), **others: Any
    ) -> None:
        settings = WalkSettings.from_arguments(others)
        self._is_derived = settings.layout == "derived"
        self._given_pose = pose
        self._given_feet = feet
        self.terrain: Terrain | None = None
        spec = read_walker(model or "quadruped", settings.base, self._is_derived)
        legs = self._find_legs(Base(compile_robot(spec), settings.base))
        floor = next(geom for geom in spec.geoms if geom.id == legs.base.floor)
        if self._is_derived:
            separate_shins(spec, legs)
        if settings.terrain != "model":
            self.terrain = add_terrain(spec, floor, legs, settings, self.episode_seconds)
            self.has_curriculum = True
        super().__init__(compile_robot(spec), settings)

    def _find_legs(self, base: Base) -> Legs:
        return Legs(base, self._given_pose, self._given_feet, not self._is_derived)

    def _fit(self, is_new_model: bool) -> None:
        super()._fit(is_new_model)
        settings = self.settings
        self._fit_body()
        stiffness = self.base.weight * self.height
        self.servos = make_servos(self.model, stiffness, settings, is_new_model)
        self._fit_gait()
        self._fit_policy()
        if is_new_model and settings.collisions == "reduced":
            self.fused_model = training_collisions(
                self.ground, self.terrain is not None, self._is_derived
            )

    def _fit_body(self) -> None:
        base = self.base
        self.legs = legs = self._find_legs(base)
        self.height = legs.height
        self.base_height = legs.base_height
        base.orient(legs.qpos, self.settings.forward)
        if self._is_derived and not self.settings.forward:
            base.orient(legs.qpos, find_forward(legs))
        self.ground = Ground(legs, is_floor_only=not self._is_derived)
        self.footing = Footing(self.ground)
        self.standing = self.ground.standing()
        say(
            f"base: {base.name}; {base.mass:.3g} kg in all, hips {self.height:.2f} m high, "
            f"forward {(base.axes[:, 0].round(2) + 0.0).tolist()}"
        )
        say(f"feet: {', '.join(foot.name for foot in legs.feet)}; standing pose: {legs.origin}")

    def _fit_gait(self) -> None:
        """Scales the gait to the robot, and slows it down if its joints cannot keep up."""
        settings = self.settings
        speed_limits = self.servos.speed_limits
        kp = self.servos.kp[self.legs.feet[0].actuators].mean()
        share = 1.0
        for _ in range(2):
            self.pace = pace = Pace.of(self.legs, settings, self.ground.is_level, kp, share)
            self.gait = Gait(self.legs, self.servos.kp, pace.frequency, pace.step_height)
            needed = (self.gait.joint_speeds(pace.speeds) / speed_limits).max()
            if needed <= strain.FREE_SHARE:
                break
            share = max(strain.FREE_SHARE / needed, 0.25)
        assumed = np.nan_to_num(speed_limits, posinf=USUAL_JOINT_SPEED / pace.factor)
        self.strain = strain.Strain(self.servos, assumed)
        self.speeds = pace.speeds
        self.frequency = pace.frequency
        self.rest_controls = self.gait.rest
        slowed = "; the joints' speed limits slow it down" if share < 1 else ""
        say(f"gait: {self.frequency:g} Hz, steps {pace.step_height:.3f} m high{slowed}")
        say(f"speeds: up to {self.speeds.tolist()} forward, left and turning")
        if settings.command and (np.abs(settings.command) > self.speeds).any():
            warn(f"the command {list(settings.command)} is beyond the speeds of training")

    def _fit_policy(self) -> None:
        """Sets the policy's inputs and outputs, and their mirror images if the robot has some."""
        settings = self.settings
        history = settings.history
        if history is None:
            history = 1 if self.ground.is_level else 3
        self.controller = controller = WalkController(
            self.legs,
            self.gait,
            self.servos,
            self.pace.factor,
            settings.stand,
            history,
            self.ground.is_level,
        )
        self.action_space = spaces.Box(-LARGEST_CORRECTION, LARGEST_CORRECTION, (self.model.nu,))
        self.observation_names = controller.names
        mirror = mirrored_actuators(self.legs)
        is_plain = not any(map(self.has_users_hook, _SYMMETRIC_HOOKS))
        if mirror and is_plain and self.gait.swaps_groups(mirror[0]):
            self.observation_mirror, self.action_mirror = controller.mirrors(*mirror)

    def _check_timing(self) -> None:
        super()._check_timing()
        longest = 0.25 / self.frequency
        if self.dt > longest:
            raise UserError(
                f"a gait of {self.frequency:g} Hz needs a control_period under {longest:.3g}"
            )

    @overridable_property
    def lag(self) -> float:
        """The share of a cycle by which the legs follow their targets."""
        return (SERVO_LAG + self.settings.latency * self.dt) * self.frequency

    @functools.cached_property
    def fused_frame_skip(self) -> int:
        """As few steps as move the robot alike through one cycle of its gait."""
        if self.settings.timestep == "model":
            return self.frame_skip
        phases = np.arange(0, 1, self.frequency * self.dt)[:, None]
        controls = self.gait.targets(np, phases, phases * self.speeds / 4)
        longest = LONGEST_TIMESTEP * max(1, self.pace.factor)
        return fewest_steps(self.model, self.standing, controls, self.frame_skip, longest)

    # The code that runs on the robot

    def onboard_memory(self) -> Mapping[str, Any]:
        return self.controller.memory()

    def observe_onboard(self, xp: Any, readings: Any, memory: Any) -> Array:
        return self.controller.observe(xp, readings, memory, self.dt, self.lag)

    def act_onboard(self, xp: Any, observation: Array, action: Array, memory: Any) -> Output:
        return self.controller.act(xp, observation, action, memory, self.dt)

    def onboard_constants(self) -> Mapping[str, np.ndarray]:
        return {"default_pose": self.legs.angles, **self.servos.constants()}
