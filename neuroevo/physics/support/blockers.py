"""Everything that keeps a model from being fused, in MJCF's words."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import mujoco
import numpy as np

from neuroevo.physics.actuators import DYNAMICS, TRANSMISSIONS
from neuroevo.physics.collision.pairs import colliding_pairs
from neuroevo.physics.collision.shapes import MESH
from neuroevo.physics.constraints.equalities import ROW_COUNTS
from neuroevo.physics.model import Model
from neuroevo.physics.sensors.contact import CONTACT_SENSORS, DATA_SIZES, Reduction, reported_data
from neuroevo.physics.sensors.fields import FIELDS
from neuroevo.physics.sensors.rangefinder import RANGEFINDER, RAY_DATA, ray_data
from neuroevo.physics.sensors.readers import SENSORS
from neuroevo.physics.support import allowed
from neuroevo.physics.support.collisions import collision_blockers, ray_blockers
from neuroevo.physics.support.naming import Blocker, blame, mjcf, word
from neuroevo.physics.tendons import path_elements
from neuroevo.physics.vectors import nonzero

MAX_DOFS = 64  # beyond this, the source takes too long to compile
MIN_TIMESTEP = 1e-4  # seconds; in a shorter step, float32 rounds a slow joint's motion away
# A solver that stops sooner than this gives other physics.
LEAST_ITERATIONS = {
    "newton": {"iterations": 10, "ls_iterations": 4},
    "cg": {"iterations": 30, "ls_iterations": 4},
    "pgs": {"iterations": 30},
}
LOOSEST_TOLERANCE = 1e-4

Object = mujoco.mjtObj
_CALLBACKS = ("control", "passive", "contactfilter", "sensor", "act_dyn", "act_gain", "act_bias")
_DEFAULT = "leave it at its default, and so do without its effect"
_LESS_MARGIN = "lower the margin, so that the limits act later"
_REMOVE = "remove them, and so do without their effect"
_NO_NOSLIP = (
    "set it to 0, which lets a loaded contact creep; "
    'cone="elliptic" with an impratio of 10 or more makes that much slower'
)
_INTEGRATORS = ("euler", "rk4", "implicitfast")


@functools.cache
def _plain_model() -> mujoco.MjModel:
    return mujoco.MjModel.from_xml_string(allowed.PLAIN_MODEL)


def _structure(model: Model) -> Iterator[Blocker]:
    if model.nv > MAX_DOFS:
        feature = f"{model.nv} degrees of freedom, of at most {MAX_DOFS}"
        yield Blocker(
            feature, (), "remove joints, such as the fingers', which makes those parts rigid"
        )
    if not model.nv:
        yield Blocker("a model that cannot move", (), "add a <joint> or a <freejoint>")
    others = nonzero(~np.isin(model.eq_type, list(ROW_COUNTS)))
    feature = "equalities other than connect, weld, joint and tendon"
    yield from blame(model, feature, Object.mjOBJ_EQUALITY, others, _REMOVE)
    yield from blame(model, "<flex> bodies", Object.mjOBJ_FLEX, range(model.nflex), _REMOVE)
    yield from blame(model, "plugins", Object.mjOBJ_PLUGIN, range(model.nplugin), _REMOVE)

    is_scalar = model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)
    for prefix, kind, has_two_ends in (
        ("jnt", Object.mjOBJ_JOINT, is_scalar),
        ("tendon", Object.mjOBJ_TENDON, True),
    ):
        width = np.ptp(getattr(model, f"{prefix}_range"), axis=1)
        is_narrow = width <= 2 * getattr(model, f"{prefix}_margin")
        at_fault = nonzero(getattr(model, f"{prefix}_limited") * is_narrow * has_two_ends)
        yield from blame(model, "a range narrower than its margins", kind, at_fault, _LESS_MARGIN)


def _tendons(model: Model) -> Iterator[Blocker]:
    at_fault = defaultdict(list)
    for tendon in range(model.ntendon):
        elements = path_elements(model, tendon)
        kinds = [word(mujoco.mjtWrap(kind)) for kind in model.wrap_type[elements]]
        if set(kinds) - {"joint", "pulley", "site", "sphere", "cylinder"}:
            at_fault["tendons that wind on a spool"].append(tendon)
        elif ("cylinder", "cylinder") in itertools.pairwise(kinds):
            at_fault["tendons with no site between two geoms"].append(tendon)
        if model.wrap_capstan[elements].any():
            at_fault["tendons with capstan friction"].append(tendon)
    for feature, tendons in at_fault.items():
        yield from blame(model, feature, Object.mjOBJ_TENDON, tendons, _REMOVE)


def _actuators(model: Model) -> Iterator[Blocker]:
    at_fault = defaultdict(list)
    for actuator in range(len(model.actuator_trntype)):
        transmission = mujoco.mjtTrn(model.actuator_trntype[actuator])
        gain = word(mujoco.mjtGain(model.actuator_gaintype[actuator]))
        bias = word(mujoco.mjtBias(model.actuator_biastype[actuator]))
        if int(transmission) not in TRANSMISSIONS:
            at_fault[f"actuators with a {word(transmission)} transmission"].append(actuator)
        elif transmission == mujoco.mjtTrn.mjTRN_SITE and model.actuator_trnid[actuator, 1] >= 0:
            at_fault["actuators with a refsite"].append(actuator)
        if model.actuator_dyntype[actuator] not in DYNAMICS:
            dynamics = word(mujoco.mjtDyn(model.actuator_dyntype[actuator]))
            at_fault[f'actuators with dyntype="{dynamics}"'].append(actuator)
        elif model.actuator_actnum[actuator] > bool(model.actuator_dyntype[actuator]):
            at_fault["actuators with an actdim"].append(actuator)
        elif gain not in ("fixed", "affine"):
            at_fault[f'actuators with gaintype="{gain}"'].append(actuator)
        elif bias not in ("none", "affine"):
            at_fault[f'actuators with biastype="{bias}"'].append(actuator)
    remedy = (
        "use <motor>, <position>, <velocity> or an affine <general>, on a joint, tendon or site; "
        "those push by another law"
    )
    for feature, actuators in at_fault.items():
        yield from blame(model, feature, Object.mjOBJ_ACTUATOR, actuators, remedy)


def _options(model: Model) -> Iterator[Blocker]:
    options = model.opt
    integrator = word(mujoco.mjtIntegrator(options.integrator))
    if integrator not in _INTEGRATORS:
        remedy = "use implicitfast, Euler or RK4, whose steps differ a little from its own"
        yield Blocker(f'<option integrator="{integrator}">', (), remedy)
    for name in dir(options):
        is_listed = name.startswith("_") or name in allowed.OPTIONS
        if not is_listed and np.any(getattr(options, name) != getattr(_plain_model().opt, name)):
            yield Blocker(f"<option {name}>", (), _NO_NOSLIP if "noslip" in name else _DEFAULT)

    for state, bits, flags, known in (
        ("disable", options.disableflags, mujoco.mjtDisableBit, allowed.DISABLE_FLAGS),
        ("enable", options.enableflags, mujoco.mjtEnableBit, allowed.ENABLE_FLAGS),
    ):
        for name, flag in flags.__members__.items():
            is_count = name.startswith("mjN")
            if not is_count and bits & int(flag) and word(flag) not in known:
                yield Blocker(f'<flag {word(flag)}="{state}">', (), _DEFAULT)


def _attributes(model: Model) -> Iterator[Blocker]:
    plain = _plain_model()
    for name in dir(plain):
        prefix, _, attribute = name.partition("_")
        element = allowed.ELEMENTS.get(prefix)
        if not element or not attribute:
            continue
        if attribute in element.implemented.split() + element.harmless.split():
            continue
        values = getattr(model.compiled, name)
        differs = values != getattr(plain, name)[-1]
        at_fault = nonzero(differs.any(tuple(range(1, values.ndim))))
        feature = f"{mjcf(name, attribute)} on <{mjcf(prefix)}>"
        yield from blame(model, feature, element.kind, at_fault, _DEFAULT)


def _counts(model: Model) -> Iterator[Blocker]:
    """Refuses any kind of element that MjModel counts, and that no other rule knows."""
    for name in dir(model.compiled):
        is_count = name.startswith("n") and isinstance(getattr(model, name), int)
        is_listed = name in allowed.COUNTS + allowed.COUNTS_NAMED_ELSEWHERE
        is_listed = is_listed or name.startswith(allowed.COUNT_PREFIXES)
        if is_count and not is_listed and getattr(model, name):
            yield Blocker(f"the elements that MjModel.{name} counts", (), _REMOVE)


def _sensor_fault(model: Model, sensor: int) -> str | None:
    kind = mujoco.mjtSensor(model.sensor_type[sensor])
    targets = (model.sensor_objtype[sensor], model.sensor_reftype[sensor])
    if int(kind) not in SENSORS:
        return f"<{mjcf(word(kind))}> sensors"
    if model.sensor_history[sensor, 0] or model.sensor_interval[sensor, 0]:
        return "sensors with a delay, an interval or a history"
    if int(Object.mjOBJ_CAMERA) in targets:
        return "sensors on the frame of a camera"
    if int(kind) == RANGEFINDER and set(ray_data(model, sensor)) - set(RAY_DATA):
        return f"<rangefinder> sensors with data other than {' '.join(RAY_DATA)}"
    is_confined_to_site = int(kind) in CONTACT_SENSORS and targets[0] == int(Object.mjOBJ_SITE)
    if is_confined_to_site and model.site_type[model.sensor_objid[sensor]] == MESH:
        return "touch and contact sensors on a mesh site"
    if kind != mujoco.mjtSensor.mjSENS_CONTACT:
        return None
    data = reported_data(model, sensor)
    if set(data) - set(DATA_SIZES):
        return f"<contact> sensors with data other than {' '.join(DATA_SIZES)}"
    if model.sensor_intprm[sensor, 1] == Reduction.NONE and data != ["found"]:
        return '<contact> sensors that have no "reduce", and data other than "found"'
    if model.geom_gap.any() or model.pair_gap.any():
        return "<contact> sensors in a model whose geoms have a gap"
    return None


def sensor_blockers(model: Model) -> Iterator[Blocker]:
    """Yields the unsupported sensors, which matter only to a task that reads sensordata."""
    at_fault = defaultdict(list)
    for sensor in range(model.nsensor):
        at_fault[_sensor_fault(model, sensor)].append(sensor)
    yield from ray_blockers(model)
    remedy = "change or remove them, or leave sensordata out of the task's fields"
    for feature, sensors in at_fault.items():
        if feature:
            yield from blame(model, feature, Object.mjOBJ_SENSOR, sensors, remedy)


def installed_callbacks() -> dict[str, Any]:
    """Returns the functions that this process has installed in MuJoCo's physics, by name."""
    callbacks = {f"mjcb_{name}": getattr(mujoco, f"get_mjcb_{name}")() for name in _CALLBACKS}
    return {name: callback for name, callback in callbacks.items() if callback is not None}


def float32_engine_blockers(compiled: mujoco.MjModel) -> Iterator[Blocker]:
    """Finds what MJX and MuJoCo Warp lack too, and would ignore."""
    for name in installed_callbacks():
        yield Blocker(
            f"the callback {name}", (), "move its work into the model or the task's hooks"
        )
    if not compiled.opt.timestep >= MIN_TIMESTEP:
        feature = f'<option timestep="{compiled.opt.timestep:g}">'
        yield Blocker(feature, (), f"set it to {MIN_TIMESTEP:g} or more")


def find_blockers(compiled: mujoco.MjModel, fields: Collection[str] = ()) -> list[Blocker]:
    """Lists what blocks a task that reads these fields, the hardest to work around first."""
    model = Model(compiled)
    blockers = list(float32_engine_blockers(compiled))
    for find in (_structure, collision_blockers, _tendons, _actuators, _attributes, _options):
        blockers += find(model)
    if "sensordata" in fields:
        blockers += sensor_blockers(model)
    for name in fields:
        if name not in FIELDS:
            remedy = f"work it out from these: {', '.join(FIELDS)}"
            blockers.append(Blocker(f"the field {name}", (), remedy))
    return list(dict.fromkeys(blockers)) or list(_counts(model))


def short_solver(compiled: mujoco.MjModel) -> Blocker | None:
    """Finds an option that stops the model's solver before it has converged, if that matters."""
    model = Model(compiled)
    rows = (
        model.jnt_limited,
        model.tendon_limited,
        model.dof_frictionloss,
        model.tendon_frictionloss,
        model.eq_active0,
    )
    if not any(map(np.any, rows)) and not any(colliding_pairs(model)):
        return None
    remedy = "pass --sim fused to solve to convergence, which is other physics"
    options = model.opt
    solver = word(mujoco.mjtSolver(options.solver))
    if solver == "pgs" and options.cone == mujoco.mjtCone.mjCONE_ELLIPTIC:  # it stalls
        return Blocker('<option solver="PGS" cone="elliptic">', (), f"use Newton, or {remedy}")
    for name, least in LEAST_ITERATIONS[solver].items():
        if getattr(options, name) < least:
            feature = f'<option {name}="{getattr(options, name)}">'
            return Blocker(feature, (), f"set it to {least} or more, or {remedy}")
    if options.tolerance > LOOSEST_TOLERANCE:
        feature = f'<option tolerance="{options.tolerance:g}">'
        return Blocker(feature, (), f"set it to {LOOSEST_TOLERANCE:g} or less, or {remedy}")
    return None
