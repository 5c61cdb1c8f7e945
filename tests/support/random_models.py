"""Seeded MJCF models that mix every feature of the fused engine."""

import mujoco
import numpy as np

INTEGRATORS = ("Euler", "implicitfast", "RK4")
# From this seed on, cylinders, ellipsoids or meshes meet other geoms. Some of those are on bumps.
FIRST_SEARCHED_SEED = 18
ROUGH_SEEDS = range(27, 36)
EQUALITIES = (
    '<connect body1="body2" body2="body3" anchor="0 0.1 0" {}/>',
    '<weld site1="body2" site2="body3" torquescale="0.05" {}/>',
    '<joint joint1="tail" joint2="ankle" polycoef="0 0.5 0.2 0 0" {}/>',
    '<tendon tendon1="rope" tendon2="along" polycoef="0 0.05 0 0 0" {}/>',
    '<weld body1="body5" active="false" {}/>',
)
SITE_TYPES = ("sphere", "box", "capsule", "cylinder", "ellipsoid")
FLAGS = (
    "frictionloss",
    "limit",
    "spring",
    "damper",
    "clampctrl",
    "filterparent",
    "refsafe",
    "eulerdamp",
)


def text(values):
    return " ".join(f"{value:.6g}" for value in np.ravel(values))


def prism(sides, radius, height):
    """Vertices whose hull has two faces of many corners."""
    angles = 2 * np.pi * np.arange(sides) / sides + 0.3 * np.sin(np.arange(sides))
    ring = radius * np.column_stack([np.cos(angles), 0.7 * np.sin(angles)])
    return [[x, y, z] for z in (-height, height) for x, y in ring]


class Writer:
    def __init__(self, seed):
        self.seed = seed
        self.generator = np.random.default_rng(seed)
        self.bodies = 0
        self.scalar_joints = []
        self.ball_joints = []
        # Each model has two kinds of geom that meet each other, and one that meets only the floor.
        self.solids = np.delete(["sphere", "capsule", "box"], seed // 2 % 3).tolist()
        self.floor_only = ("cylinder", "ellipsoid", "mesh")[seed // 3 % 3]
        self.is_rough = seed in ROUGH_SEEDS
        if seed >= FIRST_SEARCHED_SEED:
            self.solids[seed % 2], self.floor_only = self.floor_only, self.solids[seed % 2]

    def uniform(self, low, high, count=None):
        return text(self.generator.uniform(low, high, count))

    def pick(self, *choices):
        return choices[self.generator.integers(len(choices))]

    def maybe(self, attributes):
        return self.pick(attributes, "")

    def softness(self, suffix=""):
        solref = self.pick(f"{self.uniform(0.01, 0.04)} {self.uniform(0.7, 1.2)}", "-3000 -90")
        solimp = (
            f"{self.uniform(0.5, 0.9)} 0.96 0.01 {self.uniform(0.2, 0.7)} {self.pick(1, 2, 2.5)}"
        )
        return self.maybe(f'solref{suffix}="{solref}" solimp{suffix}="{solimp}"')

    def geom(self, name, kind):
        shape = f'type="{kind}" size="{self.uniform(0.05, 0.11, 3)}"'
        if kind == "mesh":
            shape = f'type="mesh" mesh="{self.pick("prism", "rock")}"'
        only_floor = 'contype="2" conaffinity="0"' if kind == self.floor_only else ""
        return f"""<geom name="{name}" {shape} {only_floor} {self.softness()}
            pos="{self.uniform(-0.03, 0.03, 3)}" quat="{self.uniform(-1, 1, 4)}"
            condim="{self.pick(1, 3, 3, (4, 6)[self.seed % 4 // 2])}"
            priority="{self.pick(0, 0, 1)}" friction="{self.uniform(0.3, 1.2)} 0.02 0.01"
            {self.maybe('margin="0.004" gap="0.01"')}/>"""

    def joint(self, name, kind):
        (self.ball_joints if kind == "ball" else self.scalar_joints).append(name)
        limits = {"ball": "0 0.6", "hinge": "-0.5 0.7", "slide": "-0.05 0.08"}[kind]
        force_limits = "" if kind == "ball" else self.maybe('actuatorfrcrange="-1.5 2"')
        return f"""<joint name="{name}" type="{kind}" axis="{self.uniform(-1, 1, 3)}"
            pos="{self.uniform(-0.05, 0.05, 3)}" armature="0.02" damping="{self.uniform(0, 0.4)}"
            {self.maybe(f'range="{limits}" margin="0.005"')} {self.softness("limit")} {force_limits}
            {self.maybe('frictionloss="0.3"')} {self.softness("friction")}
            {self.maybe('stiffness="2"')} {self.maybe('actuatorgravcomp="true"')}/>"""

    def body(self, position, joints, kinds, children=""):
        name = f"body{self.bodies}"
        self.bodies += 1
        geoms = "".join(self.geom(f"{name}_{index}", kind) for index, kind in enumerate(kinds))
        return f"""<body name="{name}" pos="{position}" quat="{self.uniform(-1, 1, 4)}"
            {self.maybe('gravcomp="0.4"')}> {joints} {geoms}
            <site name="{name}" type="{self.pick(*SITE_TYPES)}" size="0.09 0.07 0.1"
                pos="{self.uniform(-0.05, 0.05, 3)}" quat="{self.uniform(-1, 1, 4)}"/>
            {children}</body>"""

    def robot(self):
        first, second = self.solids
        foot = self.body("0.22 0 0", self.joint("ankle", "hinge"), [second, self.floor_only])
        leg_joints = self.joint("hip", "hinge") + self.joint("reach", "slide")
        leg = self.body("0.24 0 0", leg_joints, [first], foot)
        arm = self.body("-0.1 0.24 0", self.joint("shoulder", "ball"), [second])
        tail = self.body("-0.1 -0.24 0", self.joint("tail", "hinge"), [first])
        pulley = f"""<geom name="pulley" type="{self.pick("sphere", "cylinder")}" size="0.09 0.1"
            contype="0" conaffinity="0" mass="0"/>"""
        return self.body("0 0 0.6", "<freejoint/>", [first], leg + arm + tail + pulley)

    def shape(self, kind, size):
        return 'type="mesh" mesh="prism"' if kind == "mesh" else f'type="{kind}" size="{size}"'

    def actuators(self):
        force = self.maybe('forcerange="-1 1.5"')
        return f"""
            <motor joint="ankle" gear="2" ctrlrange="-0.5 1"/>
            <position name="servo" joint="hip" kp="8" kv="0.4" {force}/>
            <velocity joint="reach" kv="3" {force}/>
            <general joint="tail" gaintype="affine" gainprm="1 0.3 -0.05" biastype="affine"
                biasprm="0.1 -1 -0.2" group="{self.pick(0, 0, 3)}"/>
            <position joint="shoulder" gear="{self.uniform(-1, 1, 3)}" kp="3" kv="0.2"/>
            <velocity site="body1" gear="{self.uniform(-1, 1, 6)}" kv="0.5"/>
            <motor site="body5" gear="{self.uniform(-3, 3, 3)} 0 0 0.05"/>
            <position tendon="along" kp="2" kv="0.3"/>
            <general tendon="rope" gainprm="3" dynprm="0.03" actrange="-0.5 0.5"
                dyntype="{("filter", "filterexact", "integrator")[self.seed // 2 % 3]}"
                {self.maybe('actearly="true"')}/>"""

    def model(self):
        seed = self.seed
        robot = self.robot()
        ball = self.body("0.05 0 1.0", "<freejoint/>", [self.solids[1]])
        flags = "".join(f' {name}="disable"' for name in FLAGS if self.generator.random() < 0.15)
        fluid = self.maybe('density="20" viscosity="0.1" wind="1 0 0.3"')
        cone = ("pyramidal", "elliptic")[seed % 2]
        floor = 'type="hfield" hfield="bumps"' if self.is_rough else 'type="plane" size="0 0 1"'
        equality = EQUALITIES[seed % 5].format('solref="0.1 1"')
        return f"""<mujoco>
          <compiler angle="radian"/> <size memory="1M"/>
          <option timestep="0.004" integrator="{INTEGRATORS[seed % 3]}" cone="{cone}" {fluid}
              impratio="{self.pick(1, 1, 10)}" fricmix="{self.pick("max", "min", "geometric")}"
              actuatorgroupdisable="3"> <flag {flags}/> </option>
          <asset>
            <mesh name="prism" vertex="{text(prism(7, 0.12, 0.06))}"/>
            <mesh name="rock" vertex="{self.uniform(-0.1, 0.1, (20, 3))}"/>
            <hfield name="bumps" nrow="20" ncol="24" size="3 3 0.08 1"
                elevation="{self.uniform(0, 1, 480)}"/>
          </asset>
          <worldbody>
            <geom name="floor" {floor} euler="0.05 -0.08 0" conaffinity="3"/>
            <body name="post" mocap="true" pos="0.15 0.1 0.05">
              <geom name="post" {self.shape(self.solids[0], "0.15 0.1 0.1")}/> </body>
            {robot} {ball}
          </worldbody>
          <contact>
            <exclude body1="body2" body2="body3"/>
            <pair geom1="floor" geom2="body4_0" condim="3" friction="0.4 0.9 0.01 0.01 0.01"
                {'solreffriction="0.03 1"' if cone == "elliptic" else ""}/>
          </contact>
          <tendon>
            <fixed name="along" range="-0.3 0.3" damping="0.1" {self.maybe('frictionloss="0.2"')}>
              <joint joint="hip" coef="0.7"/> <joint joint="ankle" coef="-1"/> </fixed>
            <fixed name="across" stiffness="2" springlength="-0.1 0.1" damping="0.2">
              <joint joint="ankle" coef="1"/> <joint joint="tail" coef="0.5"/> </fixed>
            <spatial name="rope" stiffness="5" damping="0.3"> <site site="body2"/>
              <geom geom="pulley"/> <site site="body1"/> <site site="body0"/> </spatial>
          </tendon>
          <equality> {equality} </equality>
          <actuator> {self.actuators()} </actuator>
          <sensor> SENSORS </sensor>
        </mujoco>"""


def random_model(seed, sensors="", gaps=True):
    xml = Writer(seed).model().replace("SENSORS", sensors)
    return mujoco.MjModel.from_xml_string(xml if gaps else xml.replace('gap="0.01"', ""))
