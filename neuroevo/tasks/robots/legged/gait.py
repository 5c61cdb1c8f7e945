"""A gait generator for any legs, and the speed that legs on the ground imply.

The feet take turns in two groups: a trot on four legs, and a tripod on six. Everything is linear
around the standing pose, so it is a few small matrices. The policy corrects what that leaves out.
"""

from typing import Any

import mujoco
import numpy as np

from neuroevo.tasks.mujoco.arrays import Array
from neuroevo.tasks.robots.base import posed
from neuroevo.tasks.robots.legged.legs import Legs


def _phase_groups(places: np.ndarray) -> np.ndarray:
    """Assigns the feet to groups 0 and 1, alternating around the robot."""
    forward, left = (places - places.mean(0))[:, :2].T
    return np.argsort(np.argsort(np.arctan2(left, forward))) % 2


def _without_tiny_entries(matrix: np.ndarray) -> np.ndarray:
    """Rounds tiny entries to zero, which costs nothing in a kernel or an export."""
    return np.where(abs(matrix) < 1e-4, 0.0, matrix)


def holding_torques(legs: Legs) -> np.ndarray:
    """Returns the actuators' torques that keep the robot still in its pose, on all of its feet."""
    data = posed(legs.model, legs.qpos)
    mujoco.mj_forward(legs.model, data)
    arms = np.array([legs.place(foot, data) for foot in legs.feet])
    arms -= data.subtree_com[legs.base.body]
    balance = np.vstack([np.ones(len(arms)), arms[:, :2].T])  # of forces, and of their moments
    forces = np.linalg.lstsq(balance, [legs.base.weight, 0, 0])[0]
    lifting = np.array([legs.jacobian(foot)[2] for foot in legs.feet])
    return data.qfrc_bias[legs.dofs] - forces @ lifting


class Gait:
    """An open-loop gait. Group 0 swings while the phase is under 0.5, and group 1 up to 1."""

    def __init__(self, legs: Legs, kp: np.ndarray, frequency: float, step_height: float) -> None:
        base = legs.base
        data = posed(legs.model, legs.qpos)
        axes = data.xmat[base.body].reshape(3, 3) @ base.axes  # forward, left and up in the world
        arms = np.array([legs.place(foot, data) - data.xpos[base.body] for foot in legs.feet])
        self.groups = _phase_groups(arms @ axes)
        self.step_height = step_height
        self.frequency = frequency

        actuators = legs.model.nu
        self._actuator_groups = np.zeros(actuators)  # 1 or -1 in a leg
        up = np.eye(3)[2]
        strides = np.zeros((3, actuators))  # by unit of the command, at the stride's end
        lifts = np.zeros((2, actuators))
        loads = np.zeros((2, actuators))  # the servos' give when a group carries the robot
        joint_odometry = np.zeros((2, actuators, 2))
        gyro_odometry = np.zeros((2, 3, 2))
        for foot, arm, group in zip(legs.feet, arms, self.groups, strict=True):
            share = 1 / (self.groups == group).sum()
            self._actuator_groups[foot.actuators] = 1 - 2 * group
            jacobian = legs.jacobian(foot)
            motions = [np.append(axis, np.zeros(3)) for axis in axes.T[:2]]
            motions.append(np.append(np.cross(up, arm), up))
            for row, motion in zip(strides, motions, strict=True):
                row += legs.joint_motion(foot, motion) * (1 - 2 * group) / (4 * frequency)
            lifts[group] += legs.joint_motion(foot, np.append(up * step_height, np.zeros(3)))
            loads[group] -= jacobian[2] * base.weight * share / kp
            joint_odometry[group] -= share * jacobian[:3].T @ axes[:, :2]
            gyro_odometry[group] -= share * np.cross(np.eye(3), arm @ axes)[:, :2]

        shift = (loads[1] - loads[0]) / 2
        self.rest = legs.angles + loads.mean(0)  # the targets that hold the standing pose
        self._strides = _without_tiny_entries(strides)
        self._lifts = _without_tiny_entries(lifts + np.array([shift, -shift]))
        self._odometry = _without_tiny_entries(
            np.concatenate([joint_odometry, gyro_odometry], axis=1)
        )

    @staticmethod
    def swing(xp: Any, phase: Array) -> Array:
        """Returns 1 when group 0 is at its highest, and -1 when group 1 is."""
        return xp.sin(2 * np.pi * phase)

    @staticmethod
    def stride(xp: Any, phase: Array) -> Array:
        """Returns 1 when group 0 is farthest ahead. Its even pace keeps the others from sliding."""
        return 1.0 - 4.0 * xp.abs(phase - 0.5)

    def _lifted(self, xp: Any, phase: Array) -> Array:
        """Returns how far each group is lifted, from 0 to 1, as [worlds, groups]."""
        swing = self.swing(xp, phase)
        return xp.clip(xp.concatenate([swing, -swing], axis=1), 0.0, 1.0)

    def targets(self, xp: Any, phase: Array, command: Array) -> Array:
        """Returns targets [worlds, actuators] for a phase [worlds, 1] and command [worlds, 3]."""
        strides = (command * self.stride(xp, phase)) @ xp.asarray(self._strides)
        return xp.asarray(self.rest) + strides + self._lifted(xp, phase) @ xp.asarray(self._lifts)

    def swinging(self, xp: Any, phase: Array) -> Array:
        """Returns how far each foot should be lifted, from 0 to 1, as [worlds, feet]."""
        return self._lifted(xp, phase)[:, self.groups.tolist()]

    def swaps_groups(self, partners: np.ndarray) -> bool:
        """Whether each leg's actuators have their partners in a leg of the other group."""
        groups = self._actuator_groups
        return bool((groups[partners] == -groups).all())

    def joint_speeds(self, command: np.ndarray) -> np.ndarray:
        """Returns about the highest speed of each actuator's target, for commands up to this."""
        striding = 4 * abs(self._strides * command[:, None]).max(0)
        return self.frequency * np.maximum(striding, 2 * np.pi * abs(self._lifts).max(0))

    def odometry_noise(self, joint_noise: float) -> float:
        """Returns the deviation of a standing robot's `odometry`, for that of a joint's speed."""
        return float(joint_noise * np.linalg.norm(self._odometry.mean(0)[:-3], axis=0).max())

    def odometry(self, xp: Any, swing: Array, joint_velocities: Array, spin: Array) -> Array:
        """Estimates the forward and sideways speed [worlds, 2], if grounded feet do not slide."""
        rates = xp.concatenate([joint_velocities, spin], axis=1)
        first, second = (rates @ xp.asarray(matrix) for matrix in self._odometry)
        share_of_second = xp.clip(0.5 + 2.0 * swing, 0.0, 1.0)
        return first + (second - first) * share_of_second
