"""Meshes' convex hulls, as tables for `plane_mesh`.

MuJoCo rests a mesh on its lowest vertex and on up to three more, of the face there that looks most
nearly down. Which three depends only on the vertex and the face, so that is worked out here.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from neuroevo.codegen.memory import Table
from neuroevo.codegen.symbols import Position
from neuroevo.physics.model import Model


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


def _widest_four(outline: np.ndarray) -> list[int]:
    """Starting from the first four vertices, moves the last three on while the area grows."""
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


def hulls_of(model: Model, meshes: Iterable[int]) -> dict[int, Hull]:
    vertices: list[Vertex] = []
    corners: list[Corner] = []
    runs = {}
    for mesh in sorted(set(meshes)):
        first = len(vertices)
        for vertex, own in sorted(_corners_by_vertex(model, mesh).items()):
            vertices.append(Vertex(model.mesh_vert[vertex].astype(float), len(corners), len(own)))
            corners += own
        runs[mesh] = range(first, len(vertices))
    if not runs:
        return {}
    tables = Table(vertices), Table(corners)
    return {mesh: Hull(*tables, run.start, len(run)) for mesh, run in runs.items()}
