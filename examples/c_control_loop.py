"""Drives the shipped quadruped in plain MuJoCo with a C export. It does not import neuroevo.

    neuroevo export robot-walk --out walker.c
    cc -O2 -shared -fPIC walker.c -o walker.so -lm
    python examples/c_control_loop.py walker.so

It has the task's noise, latency, pushes and varied models, and prints the task's figures.
"""

import argparse
import ctypes
from pathlib import Path

import mujoco
import numpy as np

MODEL = Path(__file__).parents[1] / "envs/robots/quadruped.xml"
PERIOD = 0.02  # POLICY_CONTROL_PERIOD
STEPS = 500
SETTLING_STEPS = 100
PUSH_STEPS = 250
SPEEDS = np.array([1.5, 0.8, 1.2])


class Controller:
    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library.resolve()))
        self.state = ctypes.create_string_buffer(65536)  # more than a policy_state needs

    def reset(self) -> None:
        self.library.policy_reset(self.state)

    def control(self, *readings: np.ndarray) -> np.ndarray:
        arrays = [np.array(reading, np.float32) for reading in readings]
        targets = np.empty(12, np.float32)
        self.library.policy_control(self.state, *(array.ctypes for array in [*arrays, targets]))
        return targets


def varied_model(random: np.random.Generator) -> mujoco.MjModel:
    model = mujoco.MjModel.from_xml_path(str(MODEL))
    masses = random.uniform(0.9, 1.1, model.nbody)
    model.body_mass *= masses
    model.body_inertia *= masses[:, None]
    gains = random.uniform(0.9, 1.1, (model.nu, 1))
    model.actuator_gainprm *= gains
    model.actuator_biasprm *= gains
    model.geom_friction[:, 0] = random.uniform(0.4, 1.0)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def episode(controller: Controller, random: np.random.Generator) -> np.ndarray | None:
    """The mean velocity less the command, or None after a fall."""

    def noisy(values: np.ndarray, bound: float) -> np.ndarray:
        return values + random.uniform(-bound, bound, len(values))

    model = varied_model(random)
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    command = random.uniform(-SPEEDS, SPEEDS) * (random.random(3) < [0.9, 0.5, 0.5])
    first_push = random.integers(PUSH_STEPS)
    rotation = np.zeros((3, 3))  # from the trunk's axes to the world's
    velocities = []
    controller.reset()
    for step in range(STEPS):
        mujoco.mju_quat2Mat(rotation.reshape(9), data.qpos[3:7])
        if rotation[2, 2] < 0.5 or data.qpos[2] < 0.14:
            return None
        velocities.append([*(data.qvel[:3] @ rotation)[:2], data.qvel[5]])
        targets = controller.control(
            noisy(data.qpos[7:], 0.03),
            noisy(data.qvel[6:], 1.5),
            noisy(data.qvel[3:6], 0.2),
            noisy(-rotation[2], 0.05),
            command,
        )
        if step % PUSH_STEPS == first_push:
            angle = random.uniform(0, 2 * np.pi)
            data.qvel[:2] += random.uniform(0, 0.5) * np.array([np.cos(angle), np.sin(angle)])
        mujoco.mj_step(model, data, round(PERIOD / model.opt.timestep))
        data.ctrl = targets  # after the step, so that they arrive a step late
    return np.mean(velocities[SETTLING_STEPS:], axis=0) - command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("--episodes", type=int, default=100)
    arguments = parser.parse_args()
    controller = Controller(arguments.library)
    random = np.random.default_rng(0)
    results = [episode(controller, random) for _ in range(arguments.episodes)]
    errors = np.array([result for result in results if result is not None]).reshape(-1, 3)
    print(f"falls {1 - len(errors) / len(results):.3f}")
    print(f"speed_miss {np.linalg.norm(errors[:, :2], axis=1).mean():.3f}")
    print(f"turn_miss {np.abs(errors[:, 2]).mean():.3f}")


if __name__ == "__main__":
    main()
