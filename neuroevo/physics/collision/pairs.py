"""The pairs of geoms that may touch, each with its contacts' parameters."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen import xp
from neuroevo.physics.collision.colliders import COLLIDERS, Collider
from neuroevo.physics.collision.shapes import HEIGHT_FIELD, PLANE
from neuroevo.physics.constraints.softness import has_mixed_signs
from neuroevo.physics.links import WORLD, Mechanism
from neuroevo.physics.model import Flag, Model

_FRICTION_MIXES = {
    int(mujoco.mjtFricMix.mjFRICMIX_MAX): xp.maximum,
    int(mujoco.mjtFricMix.mjFRICMIX_MIN): xp.minimum,
    int(mujoco.mjtFricMix.mjFRICMIX_GEOMETRIC): lambda a, b: xp.sqrt(a * b),
}


@dataclass(frozen=True)
class Pair:
    geoms: tuple[int, int]  # in the order of their types
    types: tuple[int, int]
    condim: int
    friction: np.ndarray  # [5]: two tangents, torsion, and two for rolling
    margin: float
    solref: np.ndarray
    solreffriction: np.ndarray
    solimp: np.ndarray

    @property
    def collider(self) -> Collider:
        return COLLIDERS[self.types]

    @property
    def is_with_plane(self) -> bool:
        return self.types[0] == PLANE


def _in_order(model: Model, one: int, other: int) -> tuple[int, int]:
    if model.geom_type[one] > model.geom_type[other]:
        return int(other), int(one)
    return int(one), int(other)


def _types(model: Model, geoms: tuple[int, int]) -> tuple[int, int]:
    return int(model.geom_type[geoms[0]]), int(model.geom_type[geoms[1]])


def _declared(model: Model, index: int) -> Pair:
    geoms = _in_order(model, model.pair_geom1[index], model.pair_geom2[index])
    solref = model.pair_solref[index]
    solreffriction = model.pair_solreffriction[index]
    has_own_friction = solreffriction.any() and not has_mixed_signs(solreffriction)
    return Pair(
        geoms=geoms,
        types=_types(model, geoms),
        condim=int(model.pair_dim[index]),
        friction=model.pair_friction[index],
        margin=model.pair_margin[index],
        solref=solref,
        solreffriction=solreffriction if has_own_friction else solref,
        solimp=model.pair_solimp[index],
    )


def _mixed(model: Model, geoms: tuple[int, int]) -> Pair:
    """Mixes two geoms' contact parameters, or takes those of the one with higher priority."""
    highest = model.geom_priority[list(geoms)].max()
    deciding = [geom for geom in geoms if model.geom_priority[geom] == highest]
    friction = model.geom_friction[deciding[0]]
    if len(deciding) == 2:
        friction = _FRICTION_MIXES[model.opt.fricmix](*model.geom_friction[deciding])
    solrefs = model.geom_solref[deciding]
    solref = solrefs.mean(0) if solrefs[:, 0].min() > 0 else solrefs.min(0)
    return Pair(
        geoms=geoms,
        types=_types(model, geoms),
        condim=int(model.geom_condim[deciding].max()),
        friction=np.asarray(friction)[[0, 0, 1, 2, 2]],
        margin=model.geom_margin[list(geoms)].sum(),
        solref=solref,
        solreffriction=solref,
        solimp=model.geom_solimp[deciding].mean(0),
    )


def _can_move(model: Model, geoms: tuple[int, int]) -> bool:
    """Returns whether one of the geoms can move against the other."""
    welds = model.body_weldid[model.geom_bodyid[list(geoms)]]
    are_ground = set(_types(model, geoms)) <= {PLANE, HEIGHT_FIELD}  # which MuJoCo never collides
    return welds[0] != welds[1] and model.body_dofnum[welds].any() and not are_ground


def _passes_filters(model: Model, one: int, other: int) -> bool:
    wanted = (
        model.geom_contype[one] & model.geom_conaffinity[other]
        or model.geom_contype[other] & model.geom_conaffinity[one]
    )
    if not wanted:
        return False
    bodies = model.geom_bodyid[[one, other]]
    if (int(bodies.min()) << 16) + bodies.max() in model.exclude_signature:
        return False
    welds = model.body_weldid[bodies]
    parent_welds = model.body_weldid[model.body_parentid[welds]]
    # The world, whose weld is 0, does collide with its children.
    parent_and_child = welds.all() and (parent_welds == welds[::-1]).any()
    return not parent_and_child or model.disables(Flag.mjDSBL_FILTERPARENT)


def colliding_pairs(model: Model) -> Iterator[Pair]:
    """Yields the pairs that may touch, whether or not their types have a collider."""
    if model.disables(Flag.mjDSBL_CONTACT) or model.disables(Flag.mjDSBL_CONSTRAINT):
        return
    declared = [_declared(model, index) for index in range(model.npair)]
    yield from (pair for pair in declared if _can_move(model, pair.geoms))

    taken = {frozenset(pair.geoms) for pair in declared}
    willing = np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist()
    for one, other in itertools.combinations(willing, 2):
        geoms = _in_order(model, one, other)
        is_new = frozenset(geoms) not in taken
        if is_new and _passes_filters(model, one, other) and _can_move(model, geoms):
            yield _mixed(model, geoms)


def moving_link(mechanism: Mechanism, pair: Pair) -> int:
    """Returns the link of the geom that can move, in a pair whose other geom cannot."""
    return max(mechanism.geom(geom).link for geom in pair.geoms)


class PairsByKind(NamedTuple):
    with_plane: list[Pair]
    with_fixed: list[Pair]  # with any other geom that cannot move; sorted by `moving_link`
    both_moving: list[Pair]

    @classmethod
    def of(cls, mechanism: Mechanism) -> "PairsByKind":
        kinds = cls([], [], [])
        for pair in colliding_pairs(mechanism.model):
            if pair.is_with_plane:
                kinds.with_plane.append(pair)
            elif WORLD in (
                mechanism.bodies[body].link
                for body in mechanism.model.geom_bodyid[list(pair.geoms)]
            ):
                kinds.with_fixed.append(pair)
            else:
                kinds.both_moving.append(pair)
        kinds.with_fixed.sort(key=lambda pair: moving_link(mechanism, pair))
        return kinds

    @property
    def geoms(self) -> set[int]:
        return {geom for pairs in self for pair in pairs for geom in pair.geoms}
