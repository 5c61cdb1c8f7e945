"""robot/reach: a fixed arm takes its tip to a commanded point, and holds it there."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

from neuroevo.errors import UserError
from neuroevo.system.console import say
from neuroevo.tasks.measures import Bound, Measures, mean_measures
from neuroevo.tasks.mujoco.arrays import NUMPY, Array
from neuroevo.tasks.robots import strain
from neuroevo.tasks.robots.arms.arm import Arm, damped_least_squares, find_tip, hold_other_joints
from neuroevo.tasks.robots.collisions import with_fewer_collisions
from neuroevo.tasks.robots.loading import Source, compile_robot, read_robot
from neuroevo.tasks.robots.onboard_task import OnboardTask, Output, add_payload
from neuroevo.tasks.robots.servos import Tuning, make_servos
from neuroevo.tasks.robots.settings import ReachSettings

NEAR = 0.01  # m from the point
GAIN = 3.0  # 1/s, at which the tip closes its distance
LARGEST_STEP = 0.25  # share of the arm's length; a farther point pulls no harder
DAMPING = 0.04  # share of the arm's length, which keeps the joints slow near a singularity
USUAL_JOINT_SPEED = 2.0  # rad/s, for a joint with no stated limit
RAMP_SECONDS = 0.25  # from rest to a joint's top speed
SERVO_FREQUENCY = 40.0  # rad/s, of a servo that is put on a torque motor
ARM_TUNING = Tuning(saturation=0.02, damping_time=3 / SERVO_FREQUENCY)
LEAST_FORCE = 0.01  # N, that counts as a contact
_TRIES = 200  # for a pose that touches nothing


class Reach(OnboardTask):
    """A reaching task whose policy corrects inverse kinematics; see docs/robots.md."""

    settings: ReachSettings
    fields = ("qpos", "qvel", "time", "cfrc_ext", *strain.Strain.fields)
    episode_seconds = 4.0

    def __init__(self, model: Source | None = None, **others: Any) -> None:
        settings = ReachSettings.from_arguments(others)
        spec = read_robot(
            model or "arm",
            has_free_base=False,
            has_own_ground=True,
        )
        whole = compile_robot(spec)
        self._tip = find_tip(whole, settings.site)
        hold_other_joints(spec, whole, self._tip)
        super().__init__(compile_robot(spec), settings)

    def _fit(self, is_new_model: bool) -> None:
        model = self.model
        settings = self.settings
        self.arm = arm = Arm(model, self._tip)
        self.bodies = np.flatnonzero(model.body_rootid == model.body_rootid[arm.tip.body])
        say(f"tip: {arm.tip.name}, on an arm of {model.nu} joints and {arm.length:.2f} m")
        stiffness = model.dof_M0[arm.dofs] * SERVO_FREQUENCY**2
        self.servos = make_servos(model, stiffness, settings, is_new_model, ARM_TUNING)
        self.speed_limits = np.nan_to_num(self.servos.speed_limits, posinf=USUAL_JOINT_SPEED)
        self.strain = strain.Strain(self.servos, self.speed_limits)
        self.rest_controls = arm.home
        self.action_space = spaces.Box(-1.0, 1.0, (model.nu,))
        parts = ("step", "lag", "speed")
        self.observation_names = [
            *(f"offset_{axis}" for axis in "xyz"),
            *(f"{name}_{part}" for part in parts for name in self.action_names),
            *(f"{name}_angle" for name in self.action_names),
        ]
        self.metric_bounds = {
            "contacts": Bound(0.01, "the arm hits something; it plans no path around obstacles"),
            **strain.BOUNDS,
        }
        if is_new_model and settings.collisions == "reduced":
            roles = np.where(np.isin(model.geom_bodyid, self.bodies), "arm", "other")
            self.fused_model = with_fewer_collisions(model, roles, lambda *pair: "arm" not in pair)

    # The simulation

    def _free_pose(self, random: np.random.Generator, spread: float) -> mujoco.MjData:
        """Draws a pose near home, off the joints' limits, in which the arm touches nothing."""
        model, arm = self.model, self.arm
        low, high = self.servos.target_limits.clip(arm.home[:, None] - 10, arm.home[:, None] + 10).T
        margin = np.minimum(0.1 * (high - low), 0.2)
        middle = arm.home.clip(low + margin, high - margin)
        low, high = (
            np.maximum(low + margin, middle - spread),
            np.minimum(high - margin, middle + spread),
        )
        data = mujoco.MjData(model)
        data.qpos = arm.qpos
        for _ in range(_TRIES):
            data.qpos[arm.addresses] = random.uniform(low, high)
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            bodies = model.geom_bodyid[data.contact.geom]
            is_grip = np.isin(bodies, arm.hand).all(1)
            touching = bodies[np.isin(bodies, [*arm.links, *arm.hand]).any(1) & ~is_grip]
            if not len(touching):
                return data
        one, other = (model.body(body).name or f"body {body}" for body in touching[0])
        raise UserError(
            f"the arm touches something in every pose near its home, as {other} does {one}; give "
            "it a keyframe `home` that is clear, or <exclude> bodies that always overlap"
        )

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        data = self._free_pose(np.random.default_rng(seed), 0.3 * self.settings.spread)
        return data.qpos.copy(), np.zeros(self.model.nv)

    def start_memory(self, random: np.random.Generator) -> Mapping[str, Any]:
        point = self.settings.point or self.arm.tip.place(
            self._free_pose(random, self.settings.spread)
        )
        return {**super().start_memory(random), "point": point}

    def vary_model(self, model: mujoco.MjModel, random: np.random.Generator) -> None:
        super().vary_model(model, random)
        if self.settings.payload:
            hand = np.array(self.arm.hand)
            moving_mass = self.model.body_mass[[*self.arm.links, *self.arm.hand]].sum()
            mass = random.uniform(0, self.settings.payload) * moving_mass
            add_payload(model, int(hand[self.model.body_mass[hand].argmax()]), mass, np.zeros(3))

    def action_to_controls(self, xp: Any, data: Any, action: Array) -> Array:
        """Until the first targets arrive, the servos hold the arm where it is."""
        latency = getattr(data.memory, "latency", self.settings.latency)
        has_arrived = data.time > (latency - 0.5) * self.dt
        controls = super().action_to_controls(xp, data, action)
        return xp.where(has_arrived[:, None], controls, data.qpos[:, self.arm.addresses])

    def sense(self, xp: Any, data: Any) -> Mapping[str, Array]:
        return {
            "joint_positions": self.noisy(data, data.qpos[:, self.arm.addresses], 0.001),
            "joint_velocities": self.noisy(data, data.qvel[:, self.arm.dofs], 0.05),
            "point": data.memory.point,
        }

    def distance(self, xp: Any, data: Any) -> Array:
        tip, _ = self.arm.kinematics(xp, data.qpos[:, self.arm.addresses])
        return xp.linalg.norm(data.memory.point - tip, axis=1)

    def _touches(self, xp: Any, data: Any) -> Array:
        """Returns 1 where the arm touches anything. Forces within the hand cancel out."""
        on_hand = data.cfrc_ext[:, self.arm.hand, 3:].sum(1)
        forces = xp.abs(data.cfrc_ext[:, self.arm.links, 3:]).sum(1) + xp.abs(on_hand)
        return xp.where(forces.sum(1) > LEAST_FORCE, 1.0, 0.0)

    def _speed_change(self, xp: Any, data: Any, action: Array) -> Array:
        """Returns the mean change of a target's speed, as a share of the most that is allowed."""
        change = self.output(xp, data, action).memory["speeds"] - data.memory.speeds
        most = self.speed_limits * self.dt / RAMP_SECONDS
        return (xp.abs(change) / xp.asarray(most)).sum(1) / self.model.nu

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Mapping[str, Array]:
        penalties = {"contacts": -self._touches(xp, data), **self.strain.penalties(xp, data)}
        return {
            "distance": -xp.sqrt(self.distance(xp, data) / self.arm.length + 1e-4),
            "smoothness": -0.2 * xp.square(self._speed_change(xp, data, action)),
            "effort": -0.2 * xp.square(action).sum(1) / self.model.nu,
            **{name: self.settings.penalties * term for name, term in penalties.items()},
        }

    def measures(self, xp: Any, data: Any, action: Array) -> Measures:
        is_last = self.is_last_step(xp, data)
        return {
            "final_distance": xp.where(is_last, self.distance(xp, data), 0.0),
            "contacts": self._touches(xp, data),
            **self.strain.measures(xp, data),
            "speed_change": self._speed_change(xp, data, action),
        }

    def summarize_episodes(
        self, measures: Mapping[str, np.ndarray], lengths: np.ndarray
    ) -> Mapping[str, float]:
        metrics = mean_measures(measures)
        del metrics["final_distance"]
        if (lengths != self.max_episode_steps).any():
            return metrics
        distances = measures["final_distance"] * lengths
        return {
            "ended_near": np.mean(distances < NEAR),
            "final_distance": distances.mean(),
        } | metrics

    def video_caption(self, data: Any) -> str:
        return f"{100 * self.distance(NUMPY, data)[0]:.1f} cm from the point"

    # The code that runs on the robot

    def onboard_memory(self) -> Mapping[str, Any]:
        zeros = np.zeros(self.model.nu)
        return {"has_begun": np.zeros(1), "targets": zeros, "speeds": zeros}

    def observe_onboard(self, xp: Any, readings: Any, memory: Any) -> Array:
        """Builds the observation. `step` is the turn that inverse kinematics asks for."""
        arm = self.arm
        angles = readings.joint_positions
        tip, columns = arm.kinematics(xp, angles)
        offset = readings.point - tip
        farthest = LARGEST_STEP * arm.length
        offset = (
            offset * farthest / xp.clip(xp.linalg.norm(offset, axis=1), farthest, np.inf)[:, None]
        )
        # The joints that the point leaves free drift home, away from their limits.
        homeward = 0.3 * (xp.asarray(arm.home) - angles)
        rest = offset - sum(
            column * homeward[:, index, None] for index, column in enumerate(columns)
        )
        step = homeward + damped_least_squares(xp, columns, rest, DAMPING * arm.length)
        lag = (memory.targets - angles) * memory.has_begun
        parts = [offset, step, lag, readings.joint_velocities, angles - xp.asarray(arm.home)]
        return xp.concatenate(parts, axis=1)

    def act_onboard(self, xp: Any, observation: Array, action: Array, memory: Any) -> Output:
        count = self.model.nu
        step, lag, _, angles = (observation[:, 3 + count * part :][:, :count] for part in range(4))
        top = xp.asarray(strain.FREE_SHARE * self.speed_limits)
        wanted = GAIN * step + action * top
        excess = xp.clip(strain.largest(xp, xp.abs(wanted) / top), 1.0, np.inf)
        most = top * (self.dt / RAMP_SECONDS)
        speeds = memory.speeds + xp.clip(wanted / excess[:, None] - memory.speeds, -most, most)
        targets = angles + xp.asarray(self.arm.home) + lag + speeds * self.dt
        targets = xp.clip(targets, *map(xp.asarray, self.servos.target_limits.T))
        begun = xp.ones_like(memory.has_begun)
        return Output(targets, {"has_begun": begun, "targets": targets, "speeds": speeds})

    def onboard_constants(self) -> Mapping[str, np.ndarray]:
        return {"default_pose": self.arm.home, **self.servos.constants()}
