"""Meshes' convex hulls, as tables for `plane_mesh`.

MuJoCo rests a mesh on its lowest vertex and on up to three more, of the face there that looks most
nearly down. Which three depends only on the vertex and the face, so that is worked out here.

All vertices of a level face are lowest, as far as float32 can tell. So MuJoCo is asked which one it
takes, and that one wins ties.
"""

import copy
import itertools
from collections.abc import Collection
from typing import NamedTuple

import mujoco
import numpy as np

from neuroevo.codegen.memory import Table
from neuroevo.codegen.symbols import Position
from neuroevo.physics.model import Flag, Model

TIE = 3e-7  # heights that differ by this share of a mesh's radius differ only by rounding


class Corner(NamedTuple):
    """A face, as seen from one of its vertices."""

    normal: np.ndarray
    others: np.ndarray  # [3, 3]; where the face has too few, the vertex itself


class Vertex(NamedTuple):
    position: np.ndarray
    first_corner: Position
    corner_count: Position


class Hull(NamedTuple):
    """A run of rows, in tables that all meshes share."""

    vertices: Table[Vertex]
    corners: Table[Corner]
    first: Position
    vertex_count: Position
    tie_winner: Position  # within the run


def _widest_four(outline: np.ndarray) -> list[int]:
    """Takes the first four vertices, and moves the last three on while the area grows."""
    chosen = [0, 1, 2, 3]

    def area(four: list[int]) -> float:
        a, b, c, d = outline[np.mod(four, len(outline))]
        return float(np.linalg.norm(np.cross(c - a, d - b)))

    def advance(which: int) -> bool:
        moved = [place + (index == which) for index, place in enumerate(chosen)]
        grows = area(moved) > area(chosen)
        if grows:
            chosen[:] = moved
        return grows

    while advance(3):
        while advance(2):
            pass
        while advance(1):
            pass
    return [place % len(outline) for place in chosen]


def _corners_by_vertex(model: Model, mesh: int) -> dict[int, list[Corner]]:
    corners: dict[int, list[Corner]] = {}
    first_face = model.mesh_polyadr[mesh]
    for face in range(first_face, first_face + model.mesh_polynum[mesh]):
        start = model.mesh_polyvertadr[face]
        ring = model.mesh_polyvert[start : start + model.mesh_polyvertnum[face]]
        ring = ring + model.mesh_vertadr[mesh]
        for place, vertex in enumerate(ring):
            outline = model.mesh_vert[np.roll(ring, -place)].astype(float)
            four = _widest_four(outline) if len(ring) > 4 else np.arange(4) % len(ring)
            corner = Corner(model.mesh_polynormal[face], outline[four[1:]])
            corners.setdefault(int(vertex), []).append(corner)
    return corners


def _level_anchors(compiled: mujoco.MjModel) -> dict[int, np.ndarray]:
    """Finds the point that MuJoCo takes as lowest, in its geom's frame, where there is a tie.

    It covers the geoms that lie level with a plane at qpos0 or in a keyframe.
    """
    model = copy.copy(compiled)
    model.opt.disableflags |= int(Flag.mjDSBL_MIDPHASE)  # it would not see the planes move
    data = mujoco.MjData(model)
    is_plane = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
    anchors: dict[int, np.ndarray] = {}
    for qpos in (model.qpos0, *model.key_qpos):
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        # The planes rise above everything, so that every geom touches them.
        data.geom_xpos[is_plane] += data.geom_xmat[is_plane, 2::3] * (10 * model.stat.extent)
        mujoco.mj_collision(model, data)
        for (plane, geom), run in itertools.groupby(data.contact, lambda each: tuple(each.geom)):
            first, *others = run
            tie = TIE * model.geom_rbound[geom]
            if is_plane[plane] and any(other.dist - first.dist < tie for other in others):
                arm = first.pos + first.frame[:3] * (first.dist / 2) - data.geom_xpos[geom]
                anchors.setdefault(int(geom), arm @ data.geom_xmat[geom].reshape(3, 3))
    return anchors


def hulls_of(model: Model, geoms: Collection[int]) -> dict[int, Hull]:
    """Returns the hull of each of these mesh geoms."""
    if not geoms:
        return {}
    vertices: list[Vertex] = []
    corners: list[Corner] = []
    runs = {}
    for mesh in sorted({model.geom_dataid[geom] for geom in geoms}):
        first = len(vertices)
        for vertex, adjacent in sorted(_corners_by_vertex(model, mesh).items()):
            vertices.append(
                Vertex(model.mesh_vert[vertex].astype(float), len(corners), len(adjacent))
            )
            corners += adjacent
        runs[mesh] = range(first, len(vertices))

    tables = Table(vertices), Table(corners)
    anchors = _level_anchors(model.compiled)
    hulls = {}
    for geom in geoms:
        run = runs[model.geom_dataid[geom]]
        positions = np.array([vertices[index].position for index in run])
        distances = np.linalg.norm(positions - anchors.get(geom, positions[0]), axis=1)
        hulls[geom] = Hull(*tables, run.start, len(run), int(distances.argmin()))
    return hulls
