"""Chooses how a model's systems are solved."""

from neuroevo.physics.kinematics import Pose
from neuroevo.physics.linear.articulated import ArticulatedSystem
from neuroevo.physics.linear.dense import CoupledDenseSystem, DenseSystem
from neuroevo.physics.linear.system import System
from neuroevo.physics.links import Inertia

MAX_DENSE_DOFS = 32
MAX_DENSE_DEPTH = 9  # a free joint, and a leg of three joints
FEW_COUPLINGS = 3


def system_for(pose: Pose, inertias: list[Inertia], couplings: int) -> System:
    """Returns the quicker system for a model that has up to `couplings` coupled rows."""
    mechanism = pose.mechanism
    model = mechanism.model
    if model.nv > MAX_DENSE_DOFS:
        return ArticulatedSystem(pose, inertias)
    # Loose objects and closed loops keep many couplings in use.
    if (model.ntree > 1 or model.eq_active0.any()) and couplings > FEW_COUPLINGS:
        return CoupledDenseSystem(pose, inertias)
    # A model without a quaternion may be planar, which makes the articulated solve very cheap.
    depth = max(len(mechanism.ancestry(link)) for link in range(model.nv))
    if mechanism.quaternions and depth <= MAX_DENSE_DEPTH:
        return DenseSystem(pose, inertias)
    return ArticulatedSystem(pose, inertias)
