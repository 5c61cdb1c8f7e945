"""One fused step from given states, with chosen fields as the observation."""

import mujoco
import numpy as np
import torch

from neuroevo.evaluation.check.agreement import converged
from neuroevo.evaluation.check.checking import BareModel
from neuroevo.evaluation.fused.mujoco_task import mujoco_dynamics
from neuroevo.evaluation.fused.worlds import FusedWorlds
from neuroevo.tasks.catalog import open_task
from support.helpers import CPU


class Reader(BareModel):
    def __init__(self, model, fields=("qvel",), frame_skip=1):
        super().__init__(model)
        self.read = fields
        self.fields = tuple(dict.fromkeys(["qpos", "qvel", *fields]))
        self.frame_skip = frame_skip

    def observe(self, xp, data):
        arrays = [getattr(data, name) for name in self.read]
        return xp.concatenate([array.reshape(len(array), -1) for array in arrays], axis=1)


def task_of(definition):
    return open_task("test", {}, None, lambda: definition)


def stepped(definition, qpos, qvel, ctrl, act=None, varied_values=None, device=CPU, **options):
    dynamics = mujoco_dynamics(definition, **options)
    worlds = FusedWorlds(task_of(definition), dynamics, device)
    worlds.resize(len(qpos))
    starts = np.tile(dynamics.initial_states([0]), (len(qpos), 1))
    given = np.hstack([part for part in (qpos, qvel, act, varied_values) if part is not None])
    starts[:, : given.shape[1]] = given
    worlds.place(slice(None), starts)
    actions = torch.tensor(ctrl, dtype=torch.float32, device=device)
    return worlds.step(actions, torch.ones(len(qpos), dtype=torch.bool, device=device))


def mujoco_step(model, qpos, qvel, ctrl, act=0.0, steps=1):
    model = converged(model)
    data = mujoco.MjData(model)
    data.qpos = qpos
    data.qvel = qvel
    data.ctrl = ctrl
    data.act = act
    mujoco.mj_step(model, data, steps)
    mujoco.mj_rnePostConstraint(model, data)
    return data


def assert_close(found, expected, name):
    """Compares rows of values. A few may differ, as where a contact is just about to close."""
    errors = (abs(found - expected) / (1 + abs(expected).max(1, keepdims=True))).max(1)
    assert np.median(errors) < 1e-4, name
    assert np.quantile(errors, 0.98) < 1e-2, name
