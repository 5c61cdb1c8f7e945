"""A MuJoCo batch that also computes contact forces on bodies after each step, as Gymnasium does.

mujoco.batch.Batch cannot call mj_rnePostConstraint, and a sensor that triggers it sees the first
Runge-Kutta stage where Gymnasium sees the last. The C interface behind it can run a function on
each world, so this class drives that.
"""

import ctypes
import functools
import itertools
import operator
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco.batch import SimulationError

from neuroevo.errors import TrainingError
from neuroevo.kernels.compiler import library_for
from neuroevo.kernels.source import inline_includes

_STEP_AND_SENSE = """
#include "core/platform.h"
using ne::Index;
using Function = void (*)(const void* model, double** data);
struct Output { Index field, size; double* rows; };
struct Plan { Function step, sense; Index steps, count; Output outputs[64]; };
extern "C" NE_EXPORT void step_and_sense(
    const void* model, double** data, int world, const Plan* plan) {
  for (int i = 0; i < plan->steps; i++) plan->step(model, data);
  plan->sense(model, data);
  for (const Output* output = plan->outputs; output < plan->outputs + plan->count; output++) {
    double* row = output->rows + world * output->size;
    for (Index i = 0; i < output->size; i++) row[i] = data[output->field][i];
  }
}
"""
_STATE = {
    "time": "mjSTATE_TIME",
    "qpos": "mjSTATE_QPOS",
    "qvel": "mjSTATE_QVEL",
    "ctrl": "mjSTATE_CTRL",
    "act": "mjSTATE_ACT",
    "mocap_pos": "mjSTATE_MOCAP_POS",
    "mocap_quat": "mjSTATE_MOCAP_QUAT",
}


class _Output(NamedTuple):
    field: int  # where its pointer is among the words of mjData
    size: int
    rows: int  # the address of the batch's copy


class _Config(ctypes.Structure):
    _fields_ = (("threads", ctypes.c_int), ("persistent", ctypes.c_bool))


@functools.cache
def _libraries() -> tuple[Any, Any]:
    """MuJoCo's own, and the one that has step_and_sense."""
    folder = Path(mujoco.__file__).parent
    paths = [*folder.glob("libmujoco.*"), *folder.glob("mujoco.dll")]
    library = ctypes.CDLL(str(paths[0]))
    for name in ("makeBatch", "stateComponent", "output", "expand", "warning", "status"):
        getattr(library, f"mjb_{name}").restype = ctypes.c_void_p
    own = library_for("step_and_sense", inline_includes(_STEP_AND_SENSE))
    return library, ctypes.CDLL(str(own))


def _view(address: int, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


class SensingBatch:
    """The part of mujoco.batch.Batch that MujocoWorlds uses. Its arrays live as long as it does."""

    def __init__(self, model: mujoco.MjModel, count: int, threads: int) -> None:
        self.c, self.own = _libraries()
        self.count = count
        self.model = model
        self.template = mujoco.MjData(model)
        self.outputs: dict[str, _Output] = {}
        error = ctypes.create_string_buffer(1000)
        config = ctypes.byref(_Config(threads, False))
        self.handle = ctypes.c_void_p(
            self.c.mjb_makeBatch(ctypes.c_void_p(model._address), count, config, error, len(error))
        )
        if not self.handle:
            raise TrainingError(f"MuJoCo could not make {count} worlds: {error.value.decode()}")
        weakref.finalize(self, self.c.mjb_deleteBatch, self.handle)
        self.warning = _view(
            self.c.mjb_warning(self.handle), np.int32, (count, int(mujoco.mjtWarning.mjNWARNING), 2)
        )
        self.status = _view(self.c.mjb_status(self.handle), np.int32, (count,))

    def bind(self, name: str) -> np.ndarray:
        array = np.asarray(getattr(self.template, name))
        shape = array.shape
        if name not in _STATE:
            rows = self.c.mjb_output(self.handle, name.encode(), None, None)
            # MuJoCo fills outputs after its own calls only, so our function copies them too.
            if array.size and name not in self.outputs:
                words: Any = ctypes.cast(self.template._address, ctypes.POINTER(ctypes.c_int64))
                field = operator.indexOf(words, array.ctypes.data)
                self.outputs[name] = _Output(field, array.size, rows)
            return _view(rows, np.float64, (self.count, *shape))
        first = self.c.mjb_stateComponent(
            self.handle, int(getattr(mujoco.mjtState, _STATE[name])), None
        )
        stride = self.c.mjb_nstate(self.handle)
        rows = _view(first, np.float64, ((self.count - 1) * stride + array.size,))
        return np.lib.stride_tricks.as_strided(rows, (self.count, array.size), (8 * stride, 8))

    def expand(self, name: str) -> np.ndarray:
        rows = self.c.mjb_expand(self.handle, name.encode(), None, None)
        return _view(rows, np.float64, (self.count, *getattr(self.model, name).shape))

    def reset(self, stage: int) -> None:
        self.c.mjb_reset(self.handle, None, 0, None, stage)

    def forward(self) -> None:
        self.c.mjb_forward(self.handle, None, 0, mujoco.mjtStage.mjSTAGE_ACC.value)

    def step(self, live: np.ndarray, steps: int) -> None:
        ids = np.flatnonzero(live).astype(np.int32)
        functions = [
            ctypes.cast(function, ctypes.c_void_p).value
            for function in (self.c.mj_step, self.c.mj_rnePostConstraint)
        ]
        words = [*functions, steps, len(self.outputs), *itertools.chain(*self.outputs.values())]
        plan = (ctypes.c_void_p * len(words))(*words)
        if self.c.mjb_apply(
            self.handle,
            ctypes.c_void_p(ids.ctypes.data),
            len(ids),
            self.own.step_and_sense,
            plan,
            1,
        ):
            raise SimulationError(np.flatnonzero(self.status), "see its status")
