"""The allow-list: the parts of MjModel that the engine implements, or that cannot affect it.

Whatever is not listed must be at its default. So a feature of a later MuJoCo is refused, and not
ignored. `blockers` applies these lists, and its own rules for values that are only partly allowed.
"""

from typing import NamedTuple

import mujoco

OPTIONS = """
    timestep gravity wind magnetic density viscosity integrator cone impratio fricmix jacobian
    solver iterations tolerance ls_iterations ls_tolerance noslip_tolerance ccd_iterations
    ccd_tolerance sleep_tolerance sdf_iterations sdf_initpoints disableflags enableflags
    disableactuator o_margin o_solref o_solimp o_friction
""".split()  # noqa: SIM905
DISABLE_FLAGS = """
    constraint equality frictionloss limit contact spring damper gravity clampctrl warmstart
    filterparent actuation refsafe sensor midphase eulerdamp autoreset nativeccd island multiccd
""".split()  # noqa: SIM905
ENABLE_FLAGS = ["energy", "fwdinv", "invdiscrete"]

COUNTS = """
    nq nv nu nbody njnt ngeom nsite ntree nactuator nout nB nC nD nM nJmom narena nbuffer nconmax
    njmax nbvh nbvhstatic ncam nlight nmat nkey nnames nnames_map npaths nnumeric nnumericdata
    ntext ntextdata ntuple ntupledata ntex ntexdata nuserdata nsensor nsensordata npair nexclude
    nmocap ngravcomp ntendon nwrap nJten neq nemax na
""".split()  # noqa: SIM905
# `collisions` has the limits on meshes and height fields.
COUNT_PREFIXES = ("nuser_", "nmesh", "nskin", "npolygonmax", "nhfield")
# Counts of things that a rule or an attribute refuses, with the elements at fault.
COUNTS_NAMED_ELSEWHERE = ["nplugin", "npluginattr", "npluginstate"]


class Element(NamedTuple):
    """A kind of element of MJCF, by the prefix of its arrays in MjModel."""

    kind: mujoco.mjtObj
    implemented: str
    harmless: str  # derived from others, or of no effect on the motion


ELEMENTS = {
    "body": Element(
        mujoco.mjtObj.mjOBJ_BODY,
        "pos quat ipos iquat mass inertia parentid invweight0 gravcomp mocapid",
        """rootid weldid treeid jntadr jntnum dofadr dofnum geomadr geomnum bvhadr bvhnum contype
        conaffinity margin sameframe simple subtreemass user""",
    ),
    "jnt": Element(
        mujoco.mjtObj.mjOBJ_JOINT,
        """type pos axis limited range margin stiffness solref solimp actfrclimited actfrcrange
        actgravcomp""",
        "bodyid dofadr qposadr group user actuatorid plasticadr",
    ),
    "dof": Element(
        mujoco.mjtObj.mjOBJ_DOF,
        "armature damping frictionloss solref solimp invweight0",
        "bodyid jntid parentid treeid M0 Madr length simplenum",
    ),
    "geom": Element(
        mujoco.mjtObj.mjOBJ_GEOM,
        "type size pos quat contype conaffinity condim priority friction margin gap solref solimp",
        "bodyid aabb rbound sameframe dataid matid rgba group castshadow user",
    ),
    "pair": Element(
        mujoco.mjtObj.mjOBJ_PAIR,
        "geom1 geom2 dim friction margin gap solref solreffriction solimp",
        "signature",
    ),
    "tendon": Element(
        mujoco.mjtObj.mjOBJ_TENDON,
        """adr num type limited range margin stiffness damping lengthspring frictionloss solref_lim
        solimp_lim solref_fri solimp_fri invweight0""",
        """group matid rgba width length0 treeid treenum user actuatorid actfrcrange plasticadr
        capadr capnum slipadr""",
    ),
    "actuator": Element(
        mujoco.mjtObj.mjOBJ_ACTUATOR,
        """trntype trnid gear gaintype gainprm biastype biasprm ctrllimited ctrlrange forcelimited
        forcerange group dyntype dynprm actnum actearly actlimited actrange""",
        "acc0 ctrladr outadr length0 lengthrange user cranklength actadr historyadr ctrlspec",
    ),
    "eq": Element(
        mujoco.mjtObj.mjOBJ_EQUALITY, "type obj1id obj2id objtype active0 data solref solimp", ""
    ),
}

# It has one element of each kind, with every default.
PLAIN_MODEL = """
<mujoco>
  <worldbody>
    <geom name="floor" size="1"/>
    <body> <joint name="joint"/> <geom name="ball" size="1"/> </body>
  </worldbody>
  <contact> <pair geom1="floor" geom2="ball"/> </contact>
  <equality> <joint joint1="joint"/> </equality>
  <tendon> <fixed> <joint joint="joint" coef="1"/> </fixed> </tendon>
  <actuator> <motor joint="joint"/> </actuator>
</mujoco>
"""
