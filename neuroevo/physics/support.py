"""Which models the engine has. Anything that is not listed here must be at its default, so that a feature of a
later MuJoCo is refused and not ignored."""

import functools
from collections.abc import Iterator

import mujoco
import numpy as np

MAX_DOFS, MAX_CONTACTS = 24, 64  # beyond these the written-out source takes too long to compile

_OPTIONS = "timestep gravity wind density viscosity integrator magnetic jacobian"
_COUNTS = """nq nv nu nbody njnt ngeom nsite ntree nactuator nout nB nC nD nM nJmom narena nbuffer nconmax njmax
    nbvh nbvhstatic ncam nlight nmat nkey nnames nnames_map npaths nnumeric nnumericdata ntext ntextdata ntuple
    ntupledata ntex ntexdata nuserdata nsensor nsensordata"""
_COUNT_PREFIXES = (
    "nuser_",
    "nmesh",
    "nskin",
    "npolygonmax",
)  # meshes may be drawn; `contacts` refuses any that collide
# Per kind of object: what the engine implements, then what is derived or does not affect the motion.
_ATTRIBUTES = {
    "body_": """pos quat ipos iquat mass inertia parentid invweight0
        rootid weldid treeid jntadr jntnum dofadr dofnum geomadr geomnum bvhadr bvhnum contype conaffinity margin
        sameframe simple subtreemass user""",
    "jnt_": "type pos axis limited range margin stiffness solref solimp   bodyid dofadr qposadr group user",
    "dof_": "armature damping invweight0   bodyid jntid parentid treeid M0 Madr length simplenum solref solimp",
    "geom_": """type size pos quat contype conaffinity condim friction margin solref solimp
        bodyid aabb rbound sameframe dataid matid rgba group castshadow user""",
    "actuator_": "trnid gear gainprm ctrllimited ctrlrange   acc0 ctrladr outadr length0 lengthrange group user",
}
_NAMES = {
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
    return mujoco.MjModel.from_xml_string(_PLAIN)


def _unsupported(model: mujoco.MjModel) -> Iterator[str]:
    plain, joints = _plain_model(), mujoco.mjtJoint
    for name in dir(plain):
        counted = (
            name.startswith("n")
            and isinstance(getattr(plain, name), int)
            and name not in _COUNTS.split()
        )
        if counted and not name.startswith(_COUNT_PREFIXES) and getattr(model, name):
            yield _NAMES.get(name, f"a nonzero {name}")
    for name in dir(plain.opt):
        if (
            not name.startswith("_")
            and name not in _OPTIONS.split()
            and np.any(getattr(model.opt, name) != getattr(plain.opt, name))
        ):
            yield f"option {name}"
    if model.opt.integrator not in (
        mujoco.mjtIntegrator.mjINT_EULER,
        mujoco.mjtIntegrator.mjINT_RK4,
    ):
        yield f"the {mujoco.mjtIntegrator(model.opt.integrator).name.removeprefix('mjINT_').lower()} integrator"
    for prefix, known in _ATTRIBUTES.items():
        for name in dir(plain):
            if (
                name.startswith(prefix)
                and name.removeprefix(prefix) not in known.split()
                and np.any(getattr(model, name) != getattr(plain, name)[-1])
            ):
                yield name
    free = model.jnt_type == joints.mjJNT_FREE
    if np.any(model.jnt_type == joints.mjJNT_BALL):
        yield "ball joints"
    if (
        model.jnt_stiffness[free].any()
        or free[model.actuator_trnid[:, 0].clip(0, model.njnt - 1)].any()
    ):
        yield "a spring or a motor on a free joint"
    if np.any(model.jnt_limited & (np.ptp(model.jnt_range, axis=1) <= 2 * model.jnt_margin)):
        yield "a joint range narrower than its margins"
    if model.nv > MAX_DOFS:
        yield f"more than {MAX_DOFS} degrees of freedom"


def require_supported(model: mujoco.MjModel) -> None:
    features = list(_unsupported(model))
    if features:
        named = [feature for feature in features if not feature.startswith("a nonzero")]
        raise UnsupportedModel(", ".join((named or features)[:3]))
