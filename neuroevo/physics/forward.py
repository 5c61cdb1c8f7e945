"""mj_forward: from a state to its acceleration."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.flow import Cell, Cells
from neuroevo.codegen.symbols import Value
from neuroevo.physics.actuators import Actuator, actuate, actuator_force
from neuroevo.physics.collision.pairs import PairsByKind
from neuroevo.physics.collision.scene import Scene
from neuroevo.physics.constraints.contacts import Contact
from neuroevo.physics.constraints.equalities import Equalities
from neuroevo.physics.constraints.fixed_contacts import FixedContacts
from neuroevo.physics.constraints.joints import JointConstraints
from neuroevo.physics.constraints.moving_contacts import MovingContacts
from neuroevo.physics.constraints.plane_contacts import PlaneContacts
from neuroevo.physics.constraints.rows import ConstraintGroup, StepState, count_couplings
from neuroevo.physics.constraints.slots import SlotCounts
from neuroevo.physics.dynamics import bias_force, world_inertias
from neuroevo.physics.kinematics import Motion, Pose
from neuroevo.physics.linear.articulated import ArticulatedSystem
from neuroevo.physics.linear.choice import system_for
from neuroevo.physics.linear.system import System
from neuroevo.physics.links import Inertia, Mechanism
from neuroevo.physics.passive import passive_force
from neuroevo.physics.solver import constrained_acceleration
from neuroevo.physics.tendons import Transmission, tendon_paths
from neuroevo.physics.vectors import zeros

MAX_VALUE = 1e10  # MuJoCo calls a larger acceleration unstable

ContactGroup = PlaneContacts | FixedContacts | MovingContacts


class State(NamedTuple):
    qpos: np.ndarray
    qvel: np.ndarray
    act: np.ndarray


@dataclass(frozen=True)
class Forward:
    """What one pass found. It is valid until the end of the block that it ran in."""

    qpos: np.ndarray
    qvel: np.ndarray
    act: np.ndarray
    qacc: np.ndarray
    pose: Pose
    motions: dict[int, Motion]
    inertias: list[Inertia]
    system: System
    tendons: list[Transmission]
    actuators: list[Actuator]
    joints: JointConstraints
    equalities: Equalities
    groups: list[ConstraintGroup]
    contact_groups: list[ContactGroup]

    def contacts(self) -> Iterator[Contact]:
        """Yields each contact, inside a loop at run time."""
        for group in self.contact_groups:
            yield from group.contacts()

    def constraint_force(self) -> np.ndarray:
        """Computes qfrc_constraint."""
        system = ArticulatedSystem(self.pose, self.inertias)
        nothing = zeros(len(self.qvel))
        system.reset(nothing, nothing, count_couplings(self.groups))
        for group in self.groups:
            group.add_to(system, is_final=True)
        return system.joint_forces()


class Pipeline:
    """Runs the passes of one control step. Only the lanes in `live` have constraints."""

    def __init__(
        self, mechanism: Mechanism, controls: np.ndarray, live: Value, slots: SlotCounts
    ) -> None:
        self.mechanism = mechanism
        self.controls = controls
        self.live = live
        self.passes = Cell(0.0)
        self.last_qacc = Cells(zeros(mechanism.model.nv))
        self.diverged = Cell(False, mask=True)

        self.pairs = pairs = PairsByKind.of(mechanism)
        self.joints = JointConstraints(mechanism.model)
        with_plane = sorted(pairs.with_plane, key=lambda pair: pair.condim)
        self.slotted: list[FixedContacts | MovingContacts] = []
        if pairs.with_fixed:
            self.slotted.append(FixedContacts(mechanism, pairs.with_fixed, slots.with_fixed))
        if pairs.both_moving:
            self.slotted.append(MovingContacts(mechanism, pairs.both_moving, slots.both_moving))
        self.contact_groups: list[ContactGroup] = [
            PlaneContacts(mechanism, list(alike))
            for _, alike in itertools.groupby(with_plane, lambda pair: pair.condim)
        ]
        self.contact_groups += self.slotted

    def overflow(self) -> Value:
        """Returns 0, or in a world out of slots 1 + a pair's index in with_fixed + both_moving."""
        code: Value = 0.0
        earlier = 0
        for group in self.slotted:
            own = group.slots.overflow.get()
            code = xp.where(own > 0.0, own + earlier, code) if earlier else own
            earlier += len(group.pairs)
        return code

    def failed(self) -> Value:
        return self.diverged.get() | (self.overflow() > 0.0)

    def forward(self, start: State) -> Forward:
        qpos, qvel, act = start
        pose = Pose(self.mechanism, qpos)
        motions = pose.motions(qvel)
        tendons = tendon_paths(pose)

        # mj_collision and mj_makeConstraint, which run together, a contact at a time.
        state = StepState(
            qpos, qvel, motions, tendons, self.last_qacc.get(), self.live, self.passes.get()
        )
        self.passes.add(1.0)
        scene = Scene(pose, self.pairs.geoms)
        for contacts in self.contact_groups:
            contacts.make_constraints(pose, scene, state)
        self.joints.make_constraints(state)
        equalities = Equalities(pose, state)
        groups: list[ConstraintGroup] = [*self.contact_groups]
        if self.joints.rows:
            groups.append(self.joints)
        if equalities.constraints:
            groups.append(equalities)

        # This comes last, since a compiler would scatter it among the constraints' branches.
        inertias = world_inertias(pose)
        actuators = actuate(pose, tendons, qvel, act, self.controls)
        force = (
            actuator_force(pose, actuators)
            + passive_force(pose, motions, tendons, qvel)
            - bias_force(pose, inertias, motions)
        )
        system = system_for(pose, inertias, count_couplings(groups))
        qacc, unconverged = constrained_acceleration(system, force, groups, self.live)
        self.last_qacc.set(qacc)
        # The comparison is negated so that NaN fails too.
        self.diverged.set(self.diverged.get() | unconverged | ~(qacc @ qacc < MAX_VALUE**2))
        return Forward(
            *start,
            qacc,
            pose,
            motions,
            inertias,
            system,
            tendons,
            actuators,
            self.joints,
            equalities,
            groups,
            self.contact_groups,
        )
