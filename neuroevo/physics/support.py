"""Which models the engine can simulate.

Anything that is not listed here must be at its default, so that a feature of a later MuJoCo is
refused and not ignored.
"""

import functools
from collections.abc import Iterator

import mujoco
import numpy as np

# Beyond these, the written-out source takes too long to compile.
MAX_DOFS = 24
MAX_CONTACTS = 64

_OPTIONS = "timestep gravity wind density viscosity integrator magnetic jacobian"
_INTEGRATORS = (mujoco.mjtIntegrator.mjINT_EULER, mujoco.mjtIntegrator.mjINT_RK4)
_COUNTS = """
    nq nv nu nbody njnt ngeom nsite ntree nactuator nout nB nC nD nM nJmom narena nbuffer nconmax
    njmax nbvh nbvhstatic ncam nlight nmat nkey nnames nnames_map npaths nnumeric nnumericdata
    ntext ntextdata ntuple ntupledata ntex ntexdata nuserdata nsensor nsensordata
"""
# Meshes may be drawn; `collision` refuses any that collide.
_COUNT_PREFIXES = ("nuser_", "nmesh", "nskin", "npolygonmax")
# Per kind of object, the attributes that the engine implements.
_IMPLEMENTED = {
    "body_": "pos quat ipos iquat mass inertia parentid invweight0",
    "jnt_": "type pos axis limited range margin stiffness solref solimp",
    "dof_": "armature damping invweight0",
    "geom_": "type size pos quat contype conaffinity condim friction margin solref solimp",
    "actuator_": "trnid gear gainprm ctrllimited ctrlrange",
}
# And those that are derived, or do not affect the motion.
_HARMLESS = {
    "body_": """
        rootid weldid treeid jntadr jntnum dofadr dofnum geomadr geomnum bvhadr bvhnum contype
        conaffinity margin sameframe simple subtreemass user
    """,
    "jnt_": "bodyid dofadr qposadr group user",
    "dof_": "bodyid jntid parentid treeid M0 Madr length simplenum solref solimp",
    "geom_": "bodyid aabb rbound sameframe dataid matid rgba group castshadow user",
    "actuator_": "acc0 ctrladr outadr length0 lengthrange group user",
}
_FEATURE_BY_COUNT = {
    "neq": "equality constraints",
    "ntendon": "tendons",
    "npair": "explicit contact pairs",
    "na": "actuator dynamics",
}
_PLAIN = """<mujoco><worldbody><body><joint name="j"/><geom size="1"/></body></worldbody>
<actuator><motor joint="j"/></actuator></mujoco>"""


class UnsupportedModel(Exception):
    """The text names the feature."""


@functools.cache
def _plain_model() -> mujoco.MjModel:
    """A model that has one object of each kind, with every default."""
    return mujoco.MjModel.from_xml_string(_PLAIN)


def _unsupported_counts(model: mujoco.MjModel) -> Iterator[str]:
    plain = _plain_model()
    for name in dir(plain):
        is_count = name.startswith("n") and isinstance(getattr(plain, name), int)
        if not is_count or name in _COUNTS.split() or name.startswith(_COUNT_PREFIXES):
            continue
        if getattr(model, name):
            yield _FEATURE_BY_COUNT.get(name, f"a nonzero {name}")


def _unsupported_options(model: mujoco.MjModel) -> Iterator[str]:
    defaults = _plain_model().opt
    for name in dir(defaults):
        if name.startswith("_") or name in _OPTIONS.split():
            continue
        if np.any(getattr(model.opt, name) != getattr(defaults, name)):
            yield f"option {name}"
    if model.opt.integrator not in _INTEGRATORS:
        integrator = mujoco.mjtIntegrator(model.opt.integrator).name
        yield f"the {integrator.removeprefix('mjINT_').lower()} integrator"


def _unsupported_attributes(model: mujoco.MjModel) -> Iterator[str]:
    plain = _plain_model()
    for prefix, implemented in _IMPLEMENTED.items():
        allowed = implemented.split() + _HARMLESS[prefix].split()
        for name in dir(plain):
            if not name.startswith(prefix) or name.removeprefix(prefix) in allowed:
                continue
            default = getattr(plain, name)[-1]
            if np.any(getattr(model, name) != default):
                yield name


def _unsupported_joints(model: mujoco.MjModel) -> Iterator[str]:
    if np.any(model.jnt_type == mujoco.mjtJoint.mjJNT_BALL):
        yield "ball joints"

    free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
    driven = model.actuator_trnid[:, 0].clip(0, model.njnt - 1)
    if model.jnt_stiffness[free].any() or free[driven].any():
        yield "a spring or a motor on a free joint"

    narrow = np.ptp(model.jnt_range, axis=1) <= 2 * model.jnt_margin
    if np.any(model.jnt_limited & narrow):
        yield "a joint range narrower than its margins"
    if model.nv > MAX_DOFS:
        yield f"more than {MAX_DOFS} degrees of freedom"


def require_supported(model: mujoco.MjModel) -> None:
    """Raises UnsupportedModel with up to three features. Bare counts show only if they are all."""
    features = [
        *_unsupported_counts(model),
        *_unsupported_options(model),
        *_unsupported_attributes(model),
        *_unsupported_joints(model),
    ]
    if features:
        named = [feature for feature in features if not feature.startswith("a nonzero")]
        raise UnsupportedModel(", ".join((named or features)[:3]))
