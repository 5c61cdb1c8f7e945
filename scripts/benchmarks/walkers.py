"""The shipped walkers: how still one stands, and what one needs of a microcontroller."""

import mujoco
import numpy as np

import neuroevo
from benchmarks.measure import Figures
from neuroevo.evaluation.one_world import single_env
from neuroevo.tasks.catalog import open_task

STANDING_STEPS = 1000
SETTLING_STEPS = 100


def stand(name: str, episodes: int = 100) -> Figures:
    """Runs a walker in MuJoCo itself at zero command, without pushes, and reports the worst."""
    policy = neuroevo.load(name)
    arguments = policy.task.env_args | {"command": [0, 0, 0], "push": 0}
    task = open_task(policy.task.env, arguments, STANDING_STEPS)
    walk = task.mujoco_task
    assert isinstance(walk, neuroevo.Walk)
    env = single_env(task)
    feet = [foot.body for foot in walk.legs.feet]
    moves, turns, lifting = [], [], 0
    for seed in range(episodes):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        first = env.worlds.qpos[0].copy()
        has_lifted = False
        for step in range(STANDING_STEPS):
            observation, *_ = env.step(policy(observation))
            loads = env.worlds.data.cfrc_ext[0, feet, 5]
            has_lifted |= step >= SETTLING_STEPS and not loads.all()
        last = env.worlds.qpos[0]
        turn = np.zeros(3)
        mujoco.mju_subQuat(turn, *(each[walk.base.quaternion_in_qpos] for each in (last, first)))
        moves.append(np.linalg.norm((last - first)[walk.base.position_in_qpos][:2]))
        turns.append(np.degrees(abs(turn @ walk.base.axes[:, 2])))
        lifting += has_lifted
    return {
        "mean_meters": float(np.mean(moves)),
        "most_meters": float(max(moves)),
        "most_degrees": float(max(turns)),
        "episodes_that_lift_a_foot": lifting,
    }


def standing(device: str) -> Figures:
    """How far robot-walk moves in 20 s at zero command, over 100 episodes."""
    return stand("robot-walk")
