"""The model of each episode, as a task's `vary_model` draws it."""

import copy
from collections.abc import Sequence

import mujoco
import numpy as np

from neuroevo.errors import UserError
from neuroevo.physics.collision.shapes import HEIGHT_FIELD, MESH
from neuroevo.physics.model import GEOM_BOUNDS, GEOM_SHAPES, INVERSE_WEIGHTS, VARIABLE_FIELDS, Flag
from neuroevo.physics.rotations import product
from neuroevo.physics.support.naming import element_name
from neuroevo.physics.varied import VariedFields, used_inverse_weights
from neuroevo.tasks.mujoco.mujoco_task import MujocoTask

TRIALS = 500  # draws from which we learn which elements vary
_MODEL_SEED = 2  # with an episode's seed, this makes the generator of `vary_model`
_INERTIAL = {"body_mass", "body_inertia", "body_ipos", "dof_armature"}
# What mj_setConst works out of those, and a step reads.
_FROM_INERTIAL = ("body_subtreemass", "dof_M0", "dof_length", "actuator_acc0", *INVERSE_WEIGHTS)
_WRAPPED = (int(mujoco.mjtWrap.mjWRAP_SPHERE), int(mujoco.mjtWrap.mjWRAP_CYLINDER))
_FRICTIONS = ("geom_friction", "pair_friction")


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
        self._least = {name: self._originals[name].copy() for name in _FRICTIONS}
        for seed in range(TRIALS):
            self._draw(seed)
            for name, original in self._originals.items():
                drawn = getattr(self._model, name)
                np.copyto(self._examples[name], drawn, where=drawn != original)
            for name, least in self._least.items():
                np.minimum(least, getattr(self._model, name), out=least)
        fixed = _changed_field(self._model, task.model)
        if fixed:
            raise UserError(
                f"the task's vary_model changes {fixed}, which cannot differ between episodes. "
                f"These can: {', '.join(VARIABLE_FIELDS)}"
            )
        masks = {name: self._examples[name] != each for name, each in self._originals.items()}
        self._constant = {name: ~mask for name, mask in masks.items()}
        self._require_movable_centers(masks["body_ipos"].any(1))
        self._require_fixed_geoms(masks)
        self.names = tuple(name for name, mask in masks.items() if mask.any())
        self._data = mujoco.MjData(self._model)
        self._sets_constants = bool(_INERTIAL.union(["geom_size"]).intersection(self.names))
        if "geom_size" in self.names:
            resized = masks["geom_size"].any(1)
            self.names += GEOM_BOUNDS
            masks |= {"geom_rbound": resized, "geom_aabb": np.outer(resized, np.arange(6) >= 3)}
        if _INERTIAL.intersection(self.names):
            self.names += tuple(name for name in _FROM_INERTIAL if getattr(task.model, name).size)
            masks |= used_inverse_weights(self.shared_model())
        self.varied = VariedFields({name: mask for name, mask in masks.items() if mask.any()})

    def _require_movable_centers(self, moved: np.ndarray) -> None:
        model = self.task.model
        simple = np.flatnonzero(moved & (model.body_simple > 0) & (model.body_dofnum > 0))
        if len(simple):
            raise UserError(
                f"the task's vary_model moves the center of mass of body {simple[0]}, "
                'which MuJoCo compiled as fixed; give that <body> the attribute simple="false"'
            )

    def _require_fixed_geoms(self, masks: dict[str, np.ndarray]) -> None:
        model = self.task.model
        is_wrapped = np.isin(model.wrap_type, _WRAPPED)
        moves = model.body_treeid[model.geom_bodyid] >= 0
        for name in GEOM_SHAPES:
            faults = {
                "can move": moves,
                "a tendon wraps around": np.isin(range(model.ngeom), model.wrap_objid[is_wrapped]),
            }
            if name == "geom_size":
                faults["takes its size from a mesh or a height field"] = np.isin(
                    model.geom_type, [MESH, HEIGHT_FIELD]
                )
            for fault, at_fault in faults.items():
                for geom in np.flatnonzero(masks[name].any(1) & at_fault).tolist():
                    raise UserError(
                        f"the task's vary_model changes {name} of "
                        f"{element_name(model, mujoco.mjtObj.mjOBJ_GEOM, geom)}, which {fault}; "
                        "that cannot differ between episodes"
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
        if self._sets_constants:
            mujoco.mj_setConst(model, self._data)
        return model

    def arrays(self, seeds: Sequence[int]) -> dict[str, np.ndarray]:
        """Whole fields as [worlds, ...]."""
        if not self.names:
            return {}
        distinct, places = np.unique(seeds, return_inverse=True)
        rows = [
            {name: getattr(model, name).copy() for name in self.names}
            for model in map(self._model_of, distinct.tolist())
        ]
        return {name: np.array([row[name] for row in rows])[places] for name in self.names}

    def geom_frames(self, seeds: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Returns each world's geom_xpos at qpos0, and its geom_xmat as quaternions."""
        positions = np.empty((len(seeds), self.task.model.ngeom, 3))
        quaternions = np.empty((len(seeds), self.task.model.ngeom, 4))
        for seed in set(seeds):
            model = self._draw(seed)
            model.geom_sameframe = 0
            mujoco.mj_kinematics(model, self._data)
            frames = zip(self._data.xquat[model.geom_bodyid], model.geom_quat, strict=True)
            worlds = np.equal(seeds, seed)
            positions[worlds] = self._data.geom_xpos
            quaternions[worlds] = [product(body, geom) for body, geom in frames]
        return positions, quaternions

    def with_least_friction(self, model: mujoco.MjModel) -> mujoco.MjModel:
        """Copies a model, with each friction that varies at the least that was drawn.

        Those give the stiffest contacts, by which the fused engine chooses how to solve.
        """
        model = copy.copy(model)
        for name in set(_FRICTIONS).intersection(self.names):
            np.copyto(getattr(model, name), self._least[name], where=self.varied.masks[name])
        return model

    def shared_model(self) -> mujoco.MjModel:
        """The model to which the other engines add `arrays`.

        They leave out the work for what is zero in it, or for frames that it says are alike.
        """
        if not self.names:
            return self.task.model
        model = copy.copy(self.task.model)
        for name, original in self._originals.items():
            np.copyto(getattr(model, name), self._examples[name], where=original == 0)
        if {"body_ipos", *GEOM_SHAPES}.intersection(self.names):
            model.body_sameframe = 0
            model.geom_sameframe = 0
            model.site_sameframe = 0
            # The midphase culls contacts by bvh_aabb, which depends on these fields, and is too
            # large for each world to have its own.
            model.opt.disableflags |= int(Flag.mjDSBL_MIDPHASE)
        return model
