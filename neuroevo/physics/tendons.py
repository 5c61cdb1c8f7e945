"""mj_tendon: each tendon's length and its Jacobian, and the tension of its spring and damper."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.codegen.symbols import Value
from neuroevo.physics.kinematics import Pose
from neuroevo.physics.links import Mechanism
from neuroevo.physics.model import Model
from neuroevo.physics.spatial import six, wrench_from
from neuroevo.physics.vectors import TINY, ZERO, norm, unit, where
from neuroevo.physics.wrapping import wrap

_JOINT = int(mujoco.mjtWrap.mjWRAP_JOINT)
_PULLEY = int(mujoco.mjtWrap.mjWRAP_PULLEY)
_SITE = int(mujoco.mjtWrap.mjWRAP_SITE)
_SPHERE = int(mujoco.mjtWrap.mjWRAP_SPHERE)


class Piece(NamedTuple):
    """A straight piece of a spatial tendon, from some body to a site."""

    start_body: int
    site: int
    gradient: np.ndarray  # of the tendon's length, by the site's position


class Transmission(NamedTuple):
    length: Value
    moment: np.ndarray  # [nv]: the length's rate for each element of qvel
    pieces: Sequence[Piece] = ()


def path_elements(model: Model, tendon: int) -> range:
    """Returns the tendon's rows in the model's wrap_* arrays."""
    return range(model.tendon_adr[tendon], model.tendon_adr[tendon] + model.tendon_num[tendon])


def is_spatial(model: Model, tendon: int) -> bool:
    return bool(model.wrap_type[model.tendon_adr[tendon]] != _JOINT)


def path_links(mechanism: Mechanism, tendon: int) -> Iterator[int]:
    """Yields the links that carry a spatial tendon's sites and geoms."""
    model = mechanism.model
    for element in path_elements(model, tendon):
        if model.wrap_type[element] != _PULLEY:
            place_of = mechanism.site if model.wrap_type[element] == _SITE else mechanism.geom
            yield place_of(model.wrap_objid[element]).link


def _fixed(pose: Pose, tendon: int) -> Transmission:
    model = pose.mechanism.model
    moment = np.zeros(model.nv)
    for element in path_elements(model, tendon):
        moment[model.jnt_dofadr[model.wrap_objid[element]]] += model.wrap_prm[element]
    return Transmission(moment @ pose.qpos[model.jnt_qposadr[model.dof_jntid]], moment)


def _piece_moment(pose: Pose, piece: Piece) -> np.ndarray:
    mechanism = pose.mechanism
    link = mechanism.bodies[piece.start_body].link
    end = mechanism.site(piece.site)
    wrench = six(ZERO, piece.gradient)
    moment = pose.joint_forces({end.link: wrench_from(wrench, pose.arm(end))})
    moment -= pose.joint_forces({link: wrench_from(wrench, pose.position(end, link))})
    moment[list(set(mechanism.ancestry(link)) & set(mechanism.ancestry(end.link)))] = 0.0
    return moment


def _straight(pose: Pose, first_site: int, second_site: int) -> tuple[Value, list[Piece]]:
    start, end = map(pose.mechanism.site, (first_site, second_site))
    span = pose.position(end, start.link) - pose.arm(start)
    start_body = pose.mechanism.model.site_bodyid[first_site]
    return norm(span), [Piece(start_body, second_site, unit(span))]


def _around(pose: Pose, element: int) -> tuple[Value, list[Piece]]:
    """Finds the path between the sites next to a geom. It wraps where the geom is in the way."""
    model = pose.mechanism.model
    first_site, geom, second_site = model.wrap_objid[element - 1 : element + 2]
    place = pose.mechanism.geom(geom)
    rotation = pose.rotation(place)

    def local(site: int) -> np.ndarray:
        return (pose.position(pose.mechanism.site(site), place.link) - pose.arm(place)) @ rotation

    side_site = round(model.wrap_prm[element])
    touches, enters, leaves, length = wrap(
        local(first_site),
        local(second_site),
        side=local(side_site) if side_site >= 0 else None,
        radius=model.geom_size[geom, 0],
        is_sphere=model.wrap_type[element] == _SPHERE,
    )
    straight_length, (straight,) = _straight(pose, first_site, second_site)
    pieces = [straight._replace(gradient=where(touches, 0.0, straight.gradient))]
    for site, tangent_point in ((first_site, enters), (second_site, leaves)):
        span = local(site) - tangent_point
        length += norm(span)
        gradient = where(touches, rotation @ unit(span), 0.0)
        pieces.append(Piece(model.geom_bodyid[geom], site, gradient))
    return xp.where(touches, length, straight_length), pieces


def _spatial(pose: Pose, tendon: int) -> Transmission:
    model = pose.mechanism.model
    elements = path_elements(model, tendon)
    stops = [each for each in elements if model.wrap_type[each] in (_SITE, _PULLEY)]
    total = 0.0
    pieces = []
    divisor = 1.0
    for first, second in itertools.pairwise(stops):
        if model.wrap_type[first] == _PULLEY:
            divisor = model.wrap_prm[first]
        elif model.wrap_type[second] == _SITE:
            if second == first + 1:
                length, found = _straight(pose, *model.wrap_objid[[first, second]])
            else:
                length, found = _around(pose, first + 1)
            total += length / divisor
            pieces += [piece._replace(gradient=piece.gradient / divisor) for piece in found]
    moment = np.sum([_piece_moment(pose, piece) for piece in pieces], axis=0)
    return Transmission(total, moment, pieces)


def tendon_paths(pose: Pose) -> list[Transmission]:
    """Computes ten_length and ten_J."""
    model = pose.mechanism.model
    return [
        (_spatial if is_spatial(model, tendon) else _fixed)(pose, tendon)
        for tendon in range(model.ntendon)
    ]


class Tension(NamedTuple):
    force: Value
    damping: Value  # the force's derivative by the tendon's velocity


def passive_tension(model: Model, tendon: int, path: Transmission, qvel: np.ndarray) -> Tension:
    """Computes the pull of a tendon's spring and damper."""
    low, high = model.tendon_lengthspring[tendon]
    damping = model.tendon_damping[tendon]
    spring = (path.length - xp.clip(path.length, low, high)) * model.tendon_stiffness[tendon]
    damper = (path.moment @ qvel) * damping
    is_cable = is_spatial(model, tendon) and low == 0 < high
    if not is_cable:
        return Tension(spring + damper, damping)

    # A cable only pulls. Its damper can cancel the spring's force, or add twice as much.
    spring = xp.maximum(spring, 0.0)
    bound = spring * xp.where(xp.greater(damper, 0.0), 2.0, 1.0)
    share = bound / xp.sqrt(xp.maximum(bound * bound + damper * damper, TINY))
    return Tension(spring + damper * share, damping * share**3)
