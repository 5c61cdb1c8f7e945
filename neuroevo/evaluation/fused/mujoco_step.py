"""Steps a task's MuJoCo model on symbols, and computes MjData's fields for the task to read."""

from collections.abc import Iterable, Sequence
from types import SimpleNamespace

import mujoco
import numpy as np

from neuroevo.codegen.symbols import Value
from neuroevo.codegen.traced.array import Traced
from neuroevo.evaluation.variation import Variation
from neuroevo.kernels.cpu import LARGE_STACK
from neuroevo.kernels.source import defines
from neuroevo.physics.collision.assets import Assets
from neuroevo.physics.collision.pairs import PairsByKind
from neuroevo.physics.collision.scene import point_count
from neuroevo.physics.collision.shapes import HEIGHT_FIELD
from neuroevo.physics.constraints.slots import FEW_SLOTS, MANY_SLOTS, SlotCounts
from neuroevo.physics.integrator import Integrator
from neuroevo.physics.links import Mechanism
from neuroevo.physics.model import Model
from neuroevo.physics.sensors.fields import FIELDS, After
from neuroevo.physics.sensors.rangefinder import visible_geoms
from neuroevo.physics.support.naming import element_name
from neuroevo.physics.translation_invariance import free_slides
from neuroevo.tasks.mujoco.arrays import FieldShapes
from neuroevo.tasks.mujoco.keyframe import reset_data, start_key, with_mocap_of_key
from neuroevo.tasks.mujoco.mujoco_task import AFTER_CONSTRAINTS, MujocoTask
from neuroevo.tasks.mujoco.mujoco_v5 import StockTask

_POS = mujoco.mjtConDataField.mjCONDATA_POS


def _senses_where_contacts_are(model: mujoco.MjModel) -> bool:
    """Whether a sensor reads a contact's `pos`, or looks for contacts in a site that is fixed."""
    is_contact = model.sensor_type == int(mujoco.mjtSensor.mjSENS_CONTACT)
    is_touch = model.sensor_type == int(mujoco.mjtSensor.mjSENS_TOUCH)
    reads_positions = model.sensor_intprm[is_contact, 0] >> int(_POS) & 1
    has_site = (is_contact | is_touch) & (model.sensor_objtype == int(mujoco.mjtObj.mjOBJ_SITE))
    site_bodies = model.site_bodyid[model.sensor_objid[has_site]]
    return bool(reads_positions.any() or (model.body_weldid[site_bodies] == 0).any())


def _rebased_coordinates(task: MujocoTask, model: mujoco.MjModel) -> np.ndarray:
    """Returns 1 for each coordinate of qpos that every step starts from zero, and 0 for the rest.

    Far from the origin, float32 would blur a step's length. The task's position must move with
    these coordinates, which is known only of the built-in positions.
    """
    rebased = np.zeros(model.nq)
    is_built_in = isinstance(task, StockTask) or type(task).position is MujocoTask.position
    if is_built_in and not _senses_where_contacts_are(model):
        mechanism = Mechanism(Model(model))
        rebased[[mechanism.links[link].address for link in free_slides(mechanism)]] = 1
    return rebased


def _place_bodies(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Computes all that a built-in position reads."""
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)


class MujocoStep:
    """The physics of a task. Each world's `varied` values are its own elements of the model."""

    def __init__(self, task: MujocoTask, fields: Sequence[str]) -> None:
        model = task.fused_model or task.model
        self.task = task
        self.variation = Variation(task)
        self.model = with_mocap_of_key(self.variation.with_least_friction(model), start_key(task))
        self.frame_skip = task.fused_frame_skip
        if self.frame_skip != task.frame_skip:
            self.model.opt.timestep = task.dt / self.frame_skip
        self.rebased = _rebased_coordinates(task, self.model)
        if "geom_quat" in self.variation.names:  # some world's floor may slope
            self.rebased[:] = 0
        self.pairs = PairsByKind.of(Mechanism(Model(self.model)))
        visible = visible_geoms(Model(self.model)) if "sensordata" in fields else []
        self.assets = Assets(self.model, self.pairs.geoms, visible)
        self.host_model = self.variation.shared_model()
        self.host_data = mujoco.MjData(self.host_model)
        reset_data(task, self.host_data)

    def initial_slots(self) -> SlotCounts:
        """Guesses how many slots will do, since each doubling costs a compile."""
        _, with_fixed, both_moving = self.pairs
        has_objects = self.model.ntree > 1
        is_rough = any(pair.types[0] == HEIGHT_FIELD for pair in with_fixed)
        has_faces = any(pair.collider.point_count > 2 for pair in both_moving)
        return SlotCounts(
            MANY_SLOTS if has_objects or is_rough else FEW_SLOTS,
            MANY_SLOTS if has_faces else FEW_SLOTS,
        )

    def may_overflow(self, slots: SlotCounts) -> bool:
        counts = slots._asdict().items()
        return any(point_count(getattr(self.pairs, kind)) > count for kind, count in counts)

    def pair_of(self, code: int) -> tuple[str, str]:
        """Returns the kind of the pair that an overflow's code stands for, and its geoms' names."""
        pairs = [(kind, pair) for kind in SlotCounts._fields for pair in getattr(self.pairs, kind)]
        kind, pair = pairs[code - 1]
        names = (element_name(self.model, mujoco.mjtObj.mjOBJ_GEOM, geom) for geom in pair.geoms)
        return kind, " with ".join(names)

    def flags(self, slots: SlotCounts) -> str:
        """Returns the defines that go before the traced step."""
        flags = defines(
            max_corners=self.assets.most_corners,
            ccd_iterations=self.model.opt.ccd_iterations,
            ccd_tolerance=repr(self.model.opt.ccd_tolerance),
        )
        return flags + (LARGE_STACK if max(slots) > FEW_SLOTS else "")

    def integrator(
        self,
        varied: np.ndarray,
        ctrl: np.ndarray,
        live: Value,
        fields: Sequence[str],
        slots: SlotCounts,
    ) -> Integrator:
        mechanism = Mechanism(self.variation.varied.model(self.model, varied))
        return Integrator(mechanism, ctrl, live, fields, slots)

    def traced_fields(self, after: After, names: Iterable[str]) -> SimpleNamespace:
        """Returns these fields of MjData after a step, as a batch of one world."""

        def field(name: str) -> Traced:
            return Traced(np.array([FIELDS[name](after)], object))

        return FieldShapes(self.task.model, names).batch(1, field)

    def host_fields(
        self, qpos: np.ndarray, qvel: np.ndarray, varied: dict[str, np.ndarray], placed_only: bool
    ) -> SimpleNamespace:
        """Returns the task's fields for a batch of initial states, as MuJoCo computes them."""
        data = self.host_data
        stage = _place_bodies if placed_only else mujoco.mj_forward
        derived: dict[str, list[np.ndarray]] = {
            name: [] for name in self.task.fields if name not in ("qpos", "qvel")
        }
        for row in range(len(qpos) if derived else 0):
            for name, values in varied.items():
                getattr(self.host_model, name)[:] = values[row]
            data.qpos[:] = qpos[row]
            data.qvel[:] = qvel[row]
            data.qacc_warmstart[:] = 0
            stage(self.host_model, data)
            for name, rows in derived.items():
                rows.append(np.copy(getattr(data, name)))
        arrays = {name: np.array(rows) for name, rows in derived.items()}
        for name in AFTER_CONSTRAINTS.intersection(arrays):
            arrays[name][:] = 0
        return SimpleNamespace(qpos=qpos, qvel=qvel, **arrays)
