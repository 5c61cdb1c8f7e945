"""robot/walk: a legged robot follows a command of forward speed, sideways speed and turn rate."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from neuroevo.tasks.curriculum import difficulty_of
from neuroevo.tasks.measures import Bound, Measures, mean_measures
from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.robots import strain
from neuroevo.tasks.robots.base import posed
from neuroevo.tasks.robots.ground.footing import Footing
from neuroevo.tasks.robots.legged.walk_controller import JOINT_SPEED_NOISE
from neuroevo.tasks.robots.legged.walker import Walker
from neuroevo.tasks.robots.onboard_task import add_payload

SETTLING_SECONDS = 2.0  # the miss is measured after these
STANDING_SHARE = 0.1  # of the episodes, beyond those whose three commands happen to be 0
_FIELDS = ("qpos", "qvel", "time", *Footing.fields, *strain.Strain.fields)


class Walk(Walker):
    """A walking task whose policy corrects a gait generator. docs/robots.md has its arguments."""

    fields: Sequence[str] = _FIELDS
    survival_bonus = 4.0  # more than a poor step costs, so that falling never pays

    def _fit(self, is_new_model: bool) -> None:
        super()._fit(is_new_model)
        self.fields = tuple(dict.fromkeys([*self.fields, *_FIELDS]))
        base, legs = self.base, self.legs
        data = posed(self.model, legs.qpos)
        one, other = (legs.place(foot, data) for foot in legs.feet[:2])
        self._between_feet = (one - other) @ data.xmat[base.body].reshape(3, 3) @ base.axes[:, 1]
        # Off level ground, feet slide off edges and shins graze them.
        self._leeway = leeway = 1 if self.ground.is_level else 3
        self.metric_bounds = {
            "falls": Bound(0.05, "the robot falls often; train for longer"),
            "slip": Bound(leeway * 0.1 * self.pace.factor, "the feet skate; raise penalties"),
            "other_contacts": Bound(
                leeway * 0.01,
                "more than the feet touch; train with collisions=all",
            ),
            "power": Bound(
                2 * self.base.weight * max(self.speeds[0], self.pace.factor),
                "that is a cost of transport above 2 at top speed; raise penalties",
            ),
            **strain.BOUNDS,
        }

    def start(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(seed)
        angles = random.uniform(-0.05, 0.05, self.model.nu)
        qvel = np.zeros(self.model.nv)
        qvel[self.base.velocity_in_qvel] = random.uniform(-0.1, 0.1, 3) * self.pace.units[0]
        qpos = self.standing.copy()
        if self.terrain:
            place = self.terrain.place(random, difficulty_of(seed))
            qpos = self.ground.standing(place, heading=random.uniform(-np.pi, np.pi))
        qpos[self.legs.addresses] += angles
        qpos[self.base.position_in_qpos][2] += 0.02 * self.height
        return qpos, qvel

    def _draw_command(self, random: np.random.Generator) -> np.ndarray:
        """Some commands are along one axis alone, as from a joystick."""
        return random.uniform(-self.speeds, self.speeds) * (random.random(3) < [0.9, 0.5, 0.5])

    def start_memory(self, random: np.random.Generator) -> Mapping[str, Any]:
        """Draws the command. Another may come first, so that the robot learns to stop."""
        command = self._draw_command(random)
        entries = {**super().start_memory(random), **self.footing.start_memory()}
        if self.settings.stand and not self.settings.command:
            command *= random.random() > STANDING_SHARE
            entries["first_command"] = self._draw_command(random)
            entries["first_until"] = random.uniform(-0.5, 0.5) * SETTLING_SECONDS
        return {**entries, "command": self.settings.command or command, "velocity": np.zeros(3)}

    def command(self, xp: Any, data: Any) -> Array:
        memory = data.memory
        if not hasattr(memory, "first_command"):
            return memory.command
        is_early = data.time < memory.first_until
        return xp.where(is_early[:, None], memory.first_command, memory.command)

    def vary_model(self, model: mujoco.MjModel, random: np.random.Generator) -> None:
        super().vary_model(model, random)
        settings = self.settings
        if settings.friction:
            friction = random.uniform(min(settings.friction), max(settings.friction))
            ground = self.ground.geoms
            model.geom_friction[[*ground, *self.legs.soles], 0] = friction
            with_ground = np.isin(model.pair_geom1, ground) | np.isin(model.pair_geom2, ground)
            model.pair_friction[with_ground, :2] = friction
        if settings.payload:
            welded = np.flatnonzero(model.body_weldid == self.base.body)
            body = int(welded[self.model.body_mass[welded].argmax()])
            offset = random.uniform(-0.2, 0.2, 3) * self.height
            add_payload(model, body, random.uniform(0, settings.payload) * self.base.mass, offset)

    def sense(self, xp: Any, data: Any) -> Mapping[str, Array]:
        return {
            "joint_positions": self.noisy(data, data.qpos[:, self.legs.addresses], 0.03),
            "joint_velocities": self.noisy(data, data.qvel[:, self.legs.dofs], JOINT_SPEED_NOISE),
            **self.sense_base(xp, data),
            "command": self.command(xp, data),
        }

    def velocity(self, xp: Any, data: Any) -> Array:
        """Returns the true forward speed, sideways speed and turn rate, as [worlds, 3]."""
        linear = self.base.along_axes(xp, self.base.velocity(xp, data))
        angular = self.base.along_axes(xp, self.base.gyro(data))
        return xp.concatenate([linear[:, :2], angular[:, 2:]], axis=1)

    def observe_for_critic(self, xp: Any, data: Any) -> Array:
        """Returns the true velocities, height and contacts, which no sensor of the robot gives."""
        contacts = self.footing.contacts(xp, data)
        parts = [self.velocity(xp, data), self.base.velocity(xp, data)[:, 2:], data.memory.velocity]
        parts += [self.footing.height(xp, data)[:, None], contacts.loaded, contacts.lift]
        return xp.concatenate(parts, axis=1)

    def mean_velocity(self, xp: Any, data: Any) -> Array:
        """Averages the velocity over about one step of the gait, within which it always varies."""
        before = data.memory.velocity
        return before + (self.velocity(xp, data) - before) * (2 * self.frequency * self.dt)

    def next_memory(self, xp: Any, data: Any, action: Array) -> Mapping[str, Array]:
        changes = {**super().next_memory(xp, data, action), **self.footing.next_memory(xp, data)}
        return {**changes, "velocity": self.mean_velocity(xp, data)}

    def _swinging(self, xp: Any, data: Any) -> Array:
        """Returns how far each foot should be lifted by now, from 0 to 1."""
        stepping = self.controller.stepping(xp, data.observation)
        return self.gait.swinging(xp, data.memory.phase - self.lag) * stepping

    def reward(self, xp: Any, data: Any, action: Array, velocity: Array) -> Mapping[str, Array]:
        """Penalizes errors in proportion. With a bell curve, standing still would be a trap."""
        miss = (self.mean_velocity(xp, data) - self.command(xp, data)) / xp.asarray(self.pace.units)
        spin = self.base.along_axes(xp, self.base.gyro(data)) * self.pace.factor
        contacts = self.footing.contacts(xp, data)
        lift_errors = contacts.lift / self.gait.step_height - self._swinging(xp, data)
        change = self.control_change(xp, data, action)
        terms = {
            "speed": -xp.sqrt(xp.square(miss[:, :2]).sum(1) + 1e-4),
            "turn": -0.7 * xp.abs(miss[:, 2]),
            "tilt": -4.0 * (1.0 - self.base.uprightness(xp, data)),
            "rocking": -0.01 * xp.square(spin[:, :2]).sum(1),
            "height": -5.0 * xp.square(self.footing.height(xp, data) / self.base_height - 1.0),
            "feet": -0.5 * xp.abs(lift_errors).sum(1) / len(self.legs.feet),
            "smoothness": -10.0 * xp.square(change).sum(1) / self.model.nu,
        }
        if self.settings.stand:
            terms["standing"] = -self._restlessness(xp, data, contacts.loaded)
        if self.settings.penalties:
            penalties = self._penalties(xp, data, action, contacts.slip, lift_errors).items()
            terms |= {name: self.settings.penalties * term for name, term in penalties}
        return terms

    def _restlessness(self, xp: Any, data: Any, loaded: Array) -> Array:
        """Is 0 under a command, and else the cost of stepping, or of standing out of pose."""
        is_commanded = xp.any(xp.abs(self.command(xp, data)) > 0.0, 1)
        stepping = self.controller.stepping(xp, data.observation)[:, 0]
        in_the_air = 1.0 - loaded.sum(1) / len(self.legs.feet)
        offsets = data.qpos[:, self.legs.addresses] - xp.asarray(self.legs.angles)
        out_of_pose = in_the_air + 3.0 * xp.abs(offsets).sum(1) / self.model.nu
        return xp.where(is_commanded, 0.0, 0.6 * stepping + out_of_pose * (1.0 - stepping))

    def _penalties(
        self, xp: Any, data: Any, action: Array, slip: Array, lift_errors: Array
    ) -> Mapping[str, Array]:
        factor = self.pace.factor
        feet = self.legs.feet
        terms = {
            "slip": -5.0 * slip.sum(1) / (len(feet) * factor * self._leeway),
            "scuffing": -3.0 * xp.clip(-lift_errors - 0.15, 0.0, 1.0).sum(1) / len(feet),
            "power": -0.05 * self.strain.power(xp, data) / (self.base.weight * factor),
            "contacts": -self.footing.touches_otherwise(xp, data),
            **self.strain.penalties(xp, data),
        }
        others = sorted(set(range(self.model.nu)) - set(self.controller.in_legs))
        if others:  # a waist, arms or a tail, whose collisions training leaves out
            terms["posture"] = -4.0 * xp.square(action[:, others]).sum(1) / len(others)
        if len(feet) == 2:  # or the legs would learn to pass through each other
            one, other = (data.geom_xpos[:, foot.geoms].sum(1) / len(foot.geoms) for foot in feet)
            aside = self.base.along_axes(xp, self.base.from_world(xp, data, one - other))[:, 1]
            terms["crossing"] = -2.0 * xp.clip(0.75 - aside / self._between_feet, 0.0, 1.0)
        return terms

    def healthy(self, xp: Any, data: Any) -> Array:
        base = self.base
        height = self.footing.height(xp, data)
        is_upright = base.uprightness(xp, data) > math.cos(math.radians(60))
        is_up = height > 0.5 * self.base_height  # knees may not collide
        down = base.gravity(xp, data)
        if not self.ground.is_level:  # where the base leans with the ground
            down = xp.zeros_like(down) - xp.asarray(base.axes[:, 2])
        return is_upright & is_up & (height > base.depth(xp, down))

    def measures(self, xp: Any, data: Any, action: Array) -> Measures:
        settled = xp.where(data.time > SETTLING_SECONDS + self.dt / 2, 1.0, 0.0)
        contacts = self.footing.contacts(xp, data)
        at_top = xp.where(self._swinging(xp, data) > 0.9, 1.0, 0.0)
        return {
            "settled": settled,
            "settled_error": (self.velocity(xp, data) - self.command(xp, data)) * settled[:, None],
            "fell": xp.where(self.healthy(xp, data), 0.0, 1.0),
            "loaded_feet": contacts.loaded.sum(1),
            "summed_slip": contacts.slip.sum(1),
            "lifted_feet": at_top.sum(1),
            "summed_lift": (contacts.lift * at_top).sum(1),
            "other_contacts": self.footing.touches_otherwise(xp, data),
            **self.strain.measures(xp, data),
            "target_change": xp.abs(self.control_change(xp, data, action)).sum(1) / self.model.nu,
        }

    def summarize_episodes(
        self, measures: Mapping[str, np.ndarray], lengths: np.ndarray
    ) -> Mapping[str, float]:
        """Computes the metrics. A miss is the mean velocity's error, in episodes that settled."""
        metrics: dict[str, Any] = {"falls": np.mean(measures["fell"] > 0)}
        counted = measures["settled"] > 0
        if counted.any():
            errors = measures["settled_error"][counted] / measures["settled"][counted, None]
            metrics["speed_miss"] = np.linalg.norm(errors[:, :2], axis=1).mean()
            metrics["turn_miss"] = np.abs(errors[:, 2]).mean()
        for name, total, count in (
            ("slip", "summed_slip", "loaded_feet"),
            ("foot_lift", "summed_lift", "lifted_feet"),
        ):
            if measures[count].any():
                metrics[name] = (measures[total] @ lengths) / (measures[count] @ lengths)
        plain = ("other_contacts", *strain.MEASURES, "target_change")
        return metrics | mean_measures({name: measures[name] for name in plain})

    def video_caption(self, data: Any) -> str:
        line = "{:<8} forward {:+.2f}  left {:+.2f}  turn {:+.2f}"
        rows = {"command": self.command(np, data)[0], "real": data.memory.velocity[0]}
        return "\n".join(line.format(name, *values) for name, values in rows.items())
