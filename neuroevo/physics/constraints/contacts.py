"""What all contacts share: their rows, their friction cones, and what sensors read of them.

A contact's rows are the relative motion along its normal and two tangents, and then around them,
each times a scale. The scales make the friction cone the same in every direction.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.memory import Array, Length
from neuroevo.codegen.symbols import Position, Value, is_zero
from neuroevo.physics.collision.pairs import Pair
from neuroevo.physics.collision.scene import Hit
from neuroevo.physics.constraints.penalties import Ellipse, Penalty, Pyramid
from neuroevo.physics.constraints.rows import Constraint
from neuroevo.physics.constraints.softness import Softness, softness_of
from neuroevo.physics.model import Model
from neuroevo.physics.vectors import cross, vector, where, zeros

# A contact's stiffness is efc_D over the mass that it moves: about 5 by default. A pyramid's grows
# as impratio / friction^2, and reaches 1e11 for a geom without friction. Float32 cannot add such
# a number to an inertia, so it is capped. The capped contact yields to 1 / 20,000 of the load.
MAX_STIFFNESS = 2e4
_NO_CAP = 1e30
_PIVOTED = 1e-4  # a center of mass that moves less than this, against the geom's ends, is fixed


def is_elliptic(model: Model) -> bool:
    return model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC


class Cone(NamedTuple):
    """A friction cone. Each field is [rows], padded with zeros for a pair of lower condim."""

    scales: np.ndarray
    dampings: np.ndarray
    shares: np.ndarray  # of a contact's weight, as in `Pyramid.weights`

    def penalty(self, model: Model, weight: Value) -> Penalty:
        if is_elliptic(model) and len(self.scales) > 1:
            return Ellipse(weight, mu=self.scales[0])
        return Pyramid(self.shares * weight)


class ContactParameters(NamedTuple):
    """A pair's parameters, as a row of a table."""

    geoms: np.ndarray  # [2], as numbers
    margin: Value
    softness: Softness
    weight: Value  # efc_D for an impedance of a half
    max_weight: Value  # a pyramid's efc_D at MAX_STIFFNESS
    cone: Cone

    @property
    def peak_stiffness(self) -> Value:
        """A pyramid's greatest stiffness at any depth, before the cap."""
        return MAX_STIFFNESS * self.softness.peak_efc_D * self.weight / self.max_weight

    def efc_D(self, hit: Hit) -> Value:
        efc_D = self.softness.efc_D(hit.point.dist - self.margin)
        return xp.where(hit.present, xp.minimum(efc_D * self.weight, self.max_weight), 0.0)

    def spring(self, hit: Hit) -> Value:
        return self.softness.spring(hit.point.dist - self.margin)


def inverse_mass_at(model: Model, body: int, reach: float) -> Value:
    """Estimates the acceleration under a unit force, `reach` from a body's center of mass.

    MuJoCo's inverse weight is that of the center of mass, which is zero for a seesaw or a wheel.
    """
    translational, rotational = model.compiled.body_invweight0[body]
    swinging = rotational * reach**2
    return swinging if translational < _PIVOTED * swinging else model.body_invweight0[body, 0]


def _inverse_mass(model: Model, geom: int) -> Value:
    compiled = model.compiled
    body = model.geom_bodyid[geom]
    arm = np.linalg.norm(compiled.geom_pos[geom] - compiled.body_ipos[body])
    return inverse_mass_at(model, body, arm + compiled.geom_rbound[geom])


def contact_parameters(model: Model, pair: Pair, size: int) -> ContactParameters:
    """Derives a pair's softness, efc_D and friction cone, for contacts of `size` rows."""
    softness = softness_of(model, pair.solref, pair.solimp)
    friction = np.asarray(xp.maximum(pair.friction[: pair.condim - 1], mujoco.mjMINMU))
    cone = Cone(zeros(size), zeros(size), zeros(size))
    cone.scales[: pair.condim] = (1.0, *friction)
    cone.dampings[:] = softness.damping
    bodies = model.geom_bodyid[list(pair.geoms)]
    inverse_weight = xp.maximum(model.body_invweight0[bodies, 0].sum(), 1e-12)

    max_weight = _NO_CAP

    if pair.condim == 1:
        cone.shares[0] = 1.0
    else:
        mu = friction[0] * model.opt.impratio**-0.5
        cone.shares[1 : pair.condim] = 1.0
        if is_elliptic(model):
            cone.scales[0] = mu
            cone.dampings[1:] = softness_of(model, pair.solreffriction, pair.solimp).damping
            inverse_weight = mu * mu * inverse_weight
        else:
            inverse_weight = mu * mu * (1 + friction[0] * friction[0]) * (2 * inverse_weight)
            inverse_mass = sum(_inverse_mass(model, geom) for geom in pair.geoms)
            max_weight = MAX_STIFFNESS / xp.maximum(inverse_mass, 1e-12)
    geoms = np.array(pair.geoms, float)
    return ContactParameters(geoms, pair.margin, softness, 1 / inverse_weight, max_weight, cone)


def contact_frame(normal: np.ndarray, tangent: np.ndarray) -> np.ndarray:
    return np.array([normal, tangent, cross(normal, tangent)], object)


def contact_axes(frame: np.ndarray, cone: Cone) -> np.ndarray:
    """Returns the [rows, 6] map from the relative motion of the contact's point to its rows."""
    axes = zeros(6, 6)
    axes[:3, 3:] = frame
    axes[3:, :3] = frame
    return axes[: len(cone.scales)] * cone.scales[:, None]


def initial_residual(cone: Cone, velocity: np.ndarray, spring: Value) -> np.ndarray:
    """Returns -aref, given the rows' velocity."""
    residual = velocity * cone.dampings
    residual[0] += spring * cone.scales[0]
    return residual


def warm_start(residual: np.ndarray, is_known: Value, last_point: np.ndarray) -> np.ndarray:
    """Returns the last solve's point, or for a new contact that of qacc = 0. Zero rows stay 0."""
    guess = where(is_known, last_point, residual)
    return vector(
        *(0.0 if is_zero(row) else value for row, value in zip(residual, guess, strict=True))
    )


class Contact(NamedTuple):
    """A contact after the solve, as in mjData.contact."""

    present: Value
    geoms: np.ndarray  # [2], as numbers
    dist: Value
    position: np.ndarray  # from the anchor of `Mechanism.origin`
    frame: np.ndarray  # the normal and two tangents, as rows
    force: np.ndarray  # mj_contactForce: [force, torque] in that frame, on the second geom


class ContactGeometry:
    """Where `count` contacts are, and their weights (efc_D). An absent one's weight is 0."""

    def __init__(self, count: Length) -> None:
        self.dists = Array(count)
        self.positions = Array(count, 3)
        self.normals = Array(count, 3)
        self.tangents = Array(count, 3)
        self.weights = Array(count)

    def write(self, index: Position, hit: Hit, weight: Value, where: Value = True) -> None:
        self.dists.write(index, hit.point.dist, where)
        self.positions.write(index, hit.point.position, where)
        self.normals.write(index, hit.point.normal, where)
        self.tangents.write(index, hit.tangent, where)
        self.weights.write(index, weight, where)

    def frame(self, index: Position) -> np.ndarray:
        return contact_frame(self.normals.read(index), self.tangents.read(index))

    def contact(self, constraint: Constraint, geoms: np.ndarray, cone: Cone) -> Contact:
        force = zeros(6)
        force[: len(cone.scales)] = constraint.force(is_final=True) * cone.scales
        return Contact(
            present=xp.greater(self.weights.read(constraint.index), 0.0),
            geoms=geoms,
            dist=self.dists.read(constraint.index),
            position=self.positions.read(constraint.index),
            frame=self.frame(constraint.index),
            force=force,
        )
