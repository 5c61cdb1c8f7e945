"""Advances a model by some steps of mj_step: Euler's method, implicitfast or RK4."""

from collections.abc import Collection
from dataclasses import dataclass

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cells, barrier, loop, when
from neuroevo.codegen.symbols import Value
from neuroevo.physics.actuators import activation_rates, clamped_controls, next_activations
from neuroevo.physics.constraints.slots import SlotCounts
from neuroevo.physics.forward import Pipeline, State
from neuroevo.physics.implicit import implicit_acceleration
from neuroevo.physics.links import Mechanism
from neuroevo.physics.rotations import integrate_quaternion
from neuroevo.physics.sensors.snapshot import Snapshot
from neuroevo.physics.vectors import cross, zeros


@dataclass(frozen=True)
class Stepped:
    qpos: np.ndarray
    qvel: np.ndarray
    act: np.ndarray
    qacc: np.ndarray  # of the last step; under RK4, the mean of its stages
    last: Snapshot  # of the last forward pass, which is what MjData's derived fields describe
    sensed: Snapshot  # of the one that the sensors saw; RK4 reads them in its first stage only
    failed: Value
    overflow: Value  # see `Pipeline.overflow`


def integrate_position(mechanism: Mechanism, qpos: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Advances qpos by step = velocity x time (mj_integratePos)."""
    result = qpos.copy()
    for index, link in enumerate(mechanism.links):
        if link.kind != "spin":
            result[link.address] += step[index]
    for quaternion in mechanism.quaternions:
        result[quaternion.in_qpos] = integrate_quaternion(
            qpos[quaternion.in_qpos], step[quaternion.in_qvel]
        )
    return result


def _step_rate(mechanism: Mechanism, step: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    """Returns the rate of change of `step`, with Munthe-Kaas's correction.

    Away from zero, a rotation vector's rate is not the angular velocity.
    """
    rate = qvel.copy()
    for quaternion in mechanism.quaternions:
        axis_angle = step[quaternion.in_qvel]
        spin = qvel[quaternion.in_qvel]
        squared = axis_angle @ axis_angle
        crossed = cross(axis_angle, spin)
        series = 1 / 12 + squared * (1 / 720 + squared * (1 / 30240 + squared / 1209600))
        rate[quaternion.in_qvel] = spin + crossed * 0.5 + cross(axis_angle, crossed) * series
    return rate


class Integrator:
    """Records a model's steps in the current graph.

    `ctrl` is [nu]. Only the lanes in `live` have constraints. `wanted` names the fields that will
    be read afterwards, and `slots` is how many contacts between geoms a world can hold.
    """

    def __init__(
        self,
        mechanism: Mechanism,
        ctrl: np.ndarray,
        live: Value,
        wanted: Collection[str],
        slots: SlotCounts,
    ) -> None:
        model = mechanism.model
        self.mechanism = mechanism
        self.timestep = model.opt.timestep
        self.live = live
        self.is_rk4 = model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4
        controls = clamped_controls(model, ctrl)
        self.controls = controls
        self.pipeline = Pipeline(mechanism, controls, live, slots)
        self.qacc = Cells(zeros(model.nv))
        if self.is_rk4 and "sensordata" in wanted:
            self.last = Snapshot(mechanism, controls, set(wanted) - {"sensordata"})
            self.sensed = Snapshot(mechanism, controls, {"sensordata"})
        else:
            self.last = Snapshot(mechanism, controls, wanted)
            self.sensed = self.last

    def advance(self, start: State, steps: int) -> Stepped:
        method = self._runge_kutta if self.is_rk4 else self._single_stage
        parts = [Cells(part) for part in start]
        with loop(steps) as substep:
            state = method(State(*(part.get() for part in parts)), is_last=substep > steps - 1.5)
            for part, values in zip(parts, state, strict=True):
                part.set(values)
        return Stepped(
            *State(*(part.get() for part in parts)),
            qacc=self.qacc.get(),
            last=self.last,
            sensed=self.sensed,
            failed=self.pipeline.failed(),
            overflow=self.pipeline.overflow(),
        )

    def _single_stage(self, state: State, is_last: Value) -> State:
        """Takes a semi-implicit step, in which the position moves with the new velocity."""
        model = self.mechanism.model
        barrier(self.live)
        forward = self.pipeline.forward(state)
        with when(is_last):
            self.last.take(forward)
        self.qacc.set(forward.qacc)
        qvel = state.qvel + implicit_acceleration(forward) * self.timestep
        return State(
            integrate_position(self.mechanism, state.qpos, qvel * self.timestep),
            qvel,
            next_activations(model, state.act, activation_rates(model, state.act, self.controls)),
        )

    def _runge_kutta(self, state: State, is_last: Value) -> State:
        model = self.mechanism.model
        timestep = self.timestep
        qpos, qvel, act = state
        stage_act = Cells(act)
        mean_act_rate = Cells(zeros(len(act)))
        # A step is a change of qpos, and a gain is a change of qvel.
        step = Cells(zeros(len(qvel)))
        gain = Cells(zeros(len(qvel)))
        total_step = Cells(zeros(len(qvel)))
        total_gain = Cells(zeros(len(qvel)))
        with loop(4) as stage:
            barrier(self.live)
            stage_qvel = qvel + gain.get()
            stage_qpos = integrate_position(self.mechanism, qpos, step.get())
            forward = self.pipeline.forward(State(stage_qpos, stage_qvel, stage_act.get()))
            with when(is_last & (stage > 2.5)):
                self.last.take(forward)
            if self.sensed is not self.last:
                with when(is_last & (stage < 0.5)):
                    self.sensed.take(forward)
            rate = _step_rate(self.mechanism, step.get(), stage_qvel)

            weight = xp.where(abs(stage - 1.5) < 1, timestep / 3, timestep / 6)
            time_ahead = xp.where(stage < 1.5, timestep / 2, timestep)  # of the next stage
            total_step.add(rate * weight)
            total_gain.add(forward.qacc * weight)
            step.set(rate * time_ahead)
            gain.set(forward.qacc * time_ahead)
            act_rate = activation_rates(model, forward.act, self.controls)
            mean_act_rate.add(act_rate * (weight / timestep))
            stage_act.set(act + act_rate * time_ahead)
        self.qacc.set(total_gain.get() / timestep)
        return State(
            integrate_position(self.mechanism, qpos, total_step.get()),
            qvel + total_gain.get(),
            next_activations(model, act, mean_act_rate.get()),
        )
