"""mj_forward: from a state to its acceleration."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neuroevo.codegen.flow import Cell
from neuroevo.codegen.symbols import Value
from neuroevo.physics.actuators import Actuator, actuate, actuator_force
from neuroevo.physics.articulated import System
from neuroevo.physics.collision.pairs import colliding_pairs
from neuroevo.physics.collision.scene import Scene
from neuroevo.physics.constraints.contacts import Contact
from neuroevo.physics.constraints.equalities import Equalities
from neuroevo.physics.constraints.joints import JointConstraints
from neuroevo.physics.constraints.plane_contacts import PlaneContacts
from neuroevo.physics.constraints.rows import ConstraintGroup, StepState
from neuroevo.physics.constraints.slot_contacts import SlotContacts
from neuroevo.physics.dynamics import bias_force, world_inertias
from neuroevo.physics.kinematics import Motion, Pose
from neuroevo.physics.links import Inertia, Mechanism
from neuroevo.physics.passive import passive_force
from neuroevo.physics.solver import constrained_acceleration
from neuroevo.physics.tendons import Transmission, tendon_paths
from neuroevo.physics.vectors import zeros

MAX_VALUE = 1e10  # MuJoCo calls a larger acceleration unstable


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
    tendons: list[Transmission]
    actuators: list[Actuator]
    joints: JointConstraints
    equalities: Equalities
    groups: list[ConstraintGroup]
    contact_groups: list[PlaneContacts | SlotContacts]

    def contacts(self) -> Iterator[Contact]:
        """Yields each contact, inside a loop at run time."""
        for group in self.contact_groups:
            yield from group.contacts()

    def constraint_force(self) -> np.ndarray:
        """Computes qfrc_constraint."""
        couplings = sum(group.couplings for group in self.groups)
        system = System(self.pose, self.inertias, zeros(len(self.qvel)), couplings)
        for group in self.groups:
            group.add_to(system, is_final=True)
        return system.joint_forces()


class Pipeline:
    """Runs the passes of one control step. Only the lanes in `live` have constraints."""

    def __init__(self, mechanism: Mechanism, controls: np.ndarray, live: Value, slots: int) -> None:
        self.mechanism = mechanism
        self.controls = controls
        self.live = live
        self.passes = Cell(0.0)
        self.diverged = Cell(False, mask=True)

        self.pairs = list(colliding_pairs(mechanism.model))
        self.joints = JointConstraints(mechanism.model)
        with_planes = [pair for pair in self.pairs if pair.is_with_plane]
        with_planes.sort(key=lambda pair: pair.condim)
        self.contact_groups: list[PlaneContacts | SlotContacts] = [
            PlaneContacts(mechanism, list(alike))
            for _, alike in itertools.groupby(with_planes, lambda pair: pair.condim)
        ]
        others = [pair for pair in self.pairs if not pair.is_with_plane]
        self.slots = SlotContacts(mechanism, others, slots) if others else None
        if self.slots:
            self.contact_groups.append(self.slots)

    def overflow(self) -> Value:
        """Returns 0, or in a world out of slots 1 + the pair's index in `slots.pairs`."""
        return self.slots.overflow.get() if self.slots else 0.0

    def failed(self) -> Value:
        return self.diverged.get() | (self.overflow() > 0.0)

    def forward(self, start: State) -> Forward:
        qpos, qvel, act = start
        pose = Pose(self.mechanism, qpos)
        motions = pose.motions(qvel)
        inertias = world_inertias(pose)
        tendons = tendon_paths(pose)
        actuators = actuate(pose, tendons, qvel, act, self.controls)
        force = (
            actuator_force(pose, actuators)
            + passive_force(pose, motions, tendons, qvel)
            - bias_force(pose, inertias, motions)
        )

        # mj_collision and mj_makeConstraint, which run together, a contact at a time.
        state = StepState(qpos, qvel, motions, tendons, self.live, self.passes.get())
        self.passes.add(1.0)
        scene = Scene(pose, self.pairs)
        for contacts in self.contact_groups:
            contacts.make_constraints(pose, scene, state)
        self.joints.make_constraints(state)
        equalities = Equalities(pose, state)
        groups: list[ConstraintGroup] = [*self.contact_groups]
        if self.joints.rows:
            groups.append(self.joints)
        if equalities.constraints:
            groups.append(equalities)

        qacc, unconverged = constrained_acceleration(pose, inertias, force, groups, self.live)
        # The comparison is negated so that NaN fails too.
        self.diverged.set(self.diverged.get() | unconverged | ~(qacc @ qacc < MAX_VALUE**2))
        return Forward(
            *start,
            qacc,
            pose,
            motions,
            inertias,
            tendons,
            actuators,
            self.joints,
            equalities,
            groups,
            self.contact_groups,
        )
