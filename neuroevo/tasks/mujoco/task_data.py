"""The `data` that a MujocoTask's hooks get."""

from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import mujoco

from neuroevo.errors import UserError, unknown
from neuroevo.tasks.mujoco.arrays import Array

BEFORE_THE_STEP = ("action_to_controls", "velocity_push")


class Unavailable(UserError, AttributeError):
    """A hook read something that its `data` lacks. `hasattr` takes this for a no."""


def memory_is_written() -> UserError:
    return UserError("the task writes to data.memory; give new values from the hook next_memory")


def field_is_written(name: str) -> UserError:
    return UserError(
        f"the task writes to data.{name}, which most engines would ignore; use the hook "
        "velocity_push for a push, action_to_controls for ctrl, or start for a state"
    )


class Memory(SimpleNamespace):
    """A hook's `data.memory`: arrays [worlds, ...], as attributes or by name."""

    def __getitem__(self, name: str) -> Array:
        return getattr(self, name)

    def __getattr__(self, name: str) -> Array:
        raise Unavailable(
            f"the task reads data.memory.{name}, and its start_memory gives no such entry"
        )

    def __setattr__(self, name: str, value: Any) -> None:
        raise memory_is_written()


class _Element:
    """One named element's part of each field, as MjData's named access gives it."""

    def __init__(self, read: Callable[[str], Array]) -> None:
        self._read = read

    def __getattr__(self, name: str) -> Array:
        return self._read(name)


def element_id(model: mujoco.MjModel, kind: str, name: str) -> int:
    """Looks up a body, site, geom, joint, sensor, actuator or key by its name."""
    code = getattr(mujoco.mjtObj, f"mjOBJ_{kind.upper()}")
    index = mujoco.mj_name2id(model, code, name)
    if index < 0:
        count = model.njnt if kind == "joint" else getattr(model, f"n{kind}", model.nu)
        names = (mujoco.mj_id2name(model, code, each) for each in range(count))
        raise unknown("keyframe" if kind == "key" else kind, name, filter(None, names))
    return index


class TaskData(SimpleNamespace):
    """Fields of MjData with a leading axis of worlds; `memory`, `random` and `observation`."""

    __slots__ = ("_hook", "_model")

    def __init__(self, model: mujoco.MjModel, hook: str, /, **values: Any) -> None:
        super().__init__(**values)
        self._model = model
        self._hook = hook

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            raise field_is_written(name)
        super().__setattr__(name, value)

    def _element(self, kind: str, name: str) -> _Element:
        index = element_id(self._model, kind, name)
        prefix = "" if kind == "body" else f"{kind}_"
        return _Element(lambda field: getattr(self, prefix + field)[:, index])

    def _columns(self, spans: Mapping[str, tuple[str, slice]]) -> _Element:
        """Makes a joint or a sensor, given the field and the columns of each of its attributes."""

        def read(name: str) -> Array:
            if name not in spans:
                raise Unavailable(str(unknown("attribute", name, spans)))
            field, columns = spans[name]
            return getattr(self, field)[:, columns]

        return _Element(read)

    def body(self, name: str) -> Any:
        return self._element("body", name)

    def site(self, name: str) -> Any:
        return self._element("site", name)

    def geom(self, name: str) -> Any:
        return self._element("geom", name)

    def actuator(self, name: str) -> Any:
        return self._element("actuator", name)

    def joint(self, name: str) -> Any:
        joint = self._model.joint(element_id(self._model, "joint", name))
        positions = slice(joint.qposadr[0], joint.qposadr[0] + len(joint.qpos0))
        dofs = slice(joint.dofadr[0], joint.dofadr[0] + len(joint.damping))
        spans = {field: (field, dofs) for field in ("qvel", "qacc", "qfrc_actuator")}
        return self._columns({"qpos": ("qpos", positions), **spans})

    def sensor(self, name: str) -> Any:
        sensor = self._model.sensor(element_id(self._model, "sensor", name))
        columns = slice(sensor.adr[0], sensor.adr[0] + sensor.dim[0])
        return self._columns({"data": ("sensordata", columns)})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self._hook in BEFORE_THE_STEP:
            remedy = f"it sees only {', '.join(vars(self))}; keep other values with next_memory"
        elif hasattr(mujoco.MjData, name):
            listing = "measure_fields" if self._hook == "measures" else "fields"
            remedy = f'add "{name}" to the task\'s `{listing}`'
        else:
            remedy = f"it has only {', '.join(vars(self))}"
        raise Unavailable(f"the task's {self._hook} reads data.{name}; {remedy}")
