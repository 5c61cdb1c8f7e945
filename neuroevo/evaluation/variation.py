"""The model of each episode, as a task's `vary_model` draws it."""

import copy
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.physics.model import VARIABLE_FIELDS
from neuroevo.physics.varied import VariedFields
from neuroevo.tasks.mujoco_task import MujocoTask

TRIALS = 500  # draws from which we learn which elements vary
_MODEL_SEED = 2  # with an episode's seed, this makes the generator of `vary_model`
_INERTIAL = {"body_mass", "body_inertia", "body_ipos", "dof_armature"}
_FROM_INERTIAL = ("body_subtreemass", "dof_M0")  # what MuJoCo works out of those beforehand


def _changed_field(model: mujoco.MjModel, original: mujoco.MjModel) -> str | None:
    """The first that differs, apart from those that may."""
    for prefix, one, other in (("", model, original), ("opt.", model.opt, original.opt)):
        for name in dir(one):
            if name.startswith("_") or name in VARIABLE_FIELDS:
                continue
            value = getattr(one, name)
            is_numeric = isinstance(value, np.ndarray | int | float)
            if (
                is_numeric
                and np.asarray(value).tobytes() != np.asarray(getattr(other, name)).tobytes()
            ):
                return prefix + name
    return None


class Variation:
    """Only the elements that differ between episodes are handed to an engine for each world."""

    def __init__(self, task: MujocoTask) -> None:
        self.task = task
        self.varied = VariedFields()
        self.names: tuple[str, ...] = ()  # of the fields that `arrays` gives
        if type(task).vary_model is MujocoTask.vary_model:
            return
        self._model = copy.copy(task.model)
        self._originals = {name: getattr(task.model, name).copy() for name in VARIABLE_FIELDS}
        self._examples = {name: values.copy() for name, values in self._originals.items()}
        for seed in range(TRIALS):
            self._draw(seed)
            for name, original in self._originals.items():
                drawn = getattr(self._model, name)
                np.copyto(self._examples[name], drawn, where=drawn != original)
        fixed = _changed_field(self._model, task.model)
        if fixed:
            raise UserError(
                f"the task's vary_model changes {fixed}, which cannot differ between episodes. "
                f"These can: {', '.join(VARIABLE_FIELDS)}"
            )
        masks = {name: self._examples[name] != each for name, each in self._originals.items()}
        self.varied = VariedFields({name: mask for name, mask in masks.items() if mask.any()})
        self._constant = {name: ~mask for name, mask in masks.items()}
        self.names = tuple(self.varied.masks)
        if _INERTIAL.intersection(self.names):
            self.names += _FROM_INERTIAL
        self._require_movable_centers(masks["body_ipos"].any(1))

    def _require_movable_centers(self, moved: np.ndarray) -> None:
        model = self.task.model
        simple = np.flatnonzero(moved & (model.body_simple > 0) & (model.body_dofnum > 0))
        if len(simple):
            raise UserError(
                f"the task's vary_model moves the center of mass of body {simple[0]}, "
                'which MuJoCo compiled as fixed; give that <body> the attribute simple="false"'
            )

    def _draw(self, seed: int) -> mujoco.MjModel:
        for name, values in self._originals.items():
            getattr(self._model, name)[:] = values
        self.task.vary_model(self._model, np.random.default_rng([seed, _MODEL_SEED]))
        return self._model

    def _model_of(self, seed: int) -> mujoco.MjModel:
        """Valid until the next call."""
        model = self._draw(seed)
        for name, original in self._originals.items():
            if ((getattr(model, name) != original) & self._constant[name]).any():
                raise UserError(
                    f"the task's vary_model changed an element of {name} that it left alone in "
                    f"{TRIALS} trial episodes; change that element a little in every episode"
                )
        return model

    def values(self, seeds: Sequence[Any]) -> np.ndarray:
        """[worlds, varied.size], for the fused engine."""
        if not self.names:
            return np.empty((len(seeds), 0))
        return np.array([self.varied.values_in(self._model_of(seed)) for seed in seeds])

    def arrays(self, seeds: Sequence[int]) -> dict[str, np.ndarray]:
        """Whole fields as [worlds, ...], for the other engines."""
        if not self.names:
            return {}
        distinct, places = np.unique(seeds, return_inverse=True)
        derived = [name for name in self.names if name in _FROM_INERTIAL]
        data = mujoco.MjData(self._model)
        rows = []
        for seed in distinct.tolist():
            model = self._model_of(seed)
            row = {name: getattr(model, name).copy() for name in self.varied.masks}
            if derived:
                mujoco.mj_setConst(model, data)
                row |= {name: getattr(model, name).copy() for name in derived}
            rows.append(row)
        return {name: np.array([row[name] for row in rows])[places] for name in self.names}

    def shared_model(self) -> mujoco.MjModel:
        """The model to which the other engines add `arrays`.

        They leave out the work for what is zero in it, or for frames that it says are alike.
        """
        if not self.names:
            return self.task.model
        model = copy.copy(self.task.model)
        for name in self.varied.masks:
            np.copyto(getattr(model, name), self._examples[name], where=self._originals[name] == 0)
        if "body_ipos" in self.names:
            model.body_sameframe = 0
            model.geom_sameframe = 0
            model.site_sameframe = 0
        return model
