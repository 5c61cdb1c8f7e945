"""Packs a mesh's convex hull for cuda/collision/hull.h.

The words start with a table of vertices to climb from, by direction. Then come the records:

    vertex   position, how many neighbors and faces, the neighbors, and each face with a place in it
    face     normal, how many corners, and those vertices
"""

import copy
import itertools
from collections import defaultdict

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from neuroevo.physics.model import Flag

DIRECTION_CELLS = 8  # as in hull.h
TIE = 3e-7  # heights that differ by this share of a mesh's radius differ only by rounding


def float_words(values: ArrayLike) -> np.ndarray:
    """Returns the bits of these numbers as float32."""
    return np.ascontiguousarray(values, np.float32).view(np.int32)


def _neighbors(model: mujoco.MjModel, mesh: int) -> dict[int, list[int]]:
    """Reads mesh_graph: for each vertex of the hull, those that an edge joins it to."""
    graph = model.mesh_graph[model.mesh_graphadr[mesh] :]
    count, triangles = graph[:2]
    starts, vertices = graph[2 : 2 + 2 * count].reshape(2, count).tolist()
    ends = graph[2 + 2 * count : 2 + 3 * count + 3 * triangles].tolist()
    return {
        vertex: [vertices[end] for end in ends[start : ends.index(-1, start)]]
        for vertex, start in zip(vertices, starts, strict=True)
    }


def polygons(model: mujoco.MjModel, mesh: int) -> slice:
    """Returns the hull's rows in the model's mesh_poly* arrays."""
    return slice(model.mesh_polyadr[mesh], model.mesh_polyadr[mesh] + model.mesh_polynum[mesh])


class PackedHull:
    def __init__(self, model: mujoco.MjModel, mesh: int) -> None:
        neighbors = _neighbors(model, mesh)
        rows = polygons(model, mesh)
        spans = zip(model.mesh_polyvertadr[rows], model.mesh_polyvertnum[rows], strict=True)
        faces = [model.mesh_polyvert[start : start + count].tolist() for start, count in spans]
        places = defaultdict(list)
        for face, corners in enumerate(faces):
            for place, vertex in enumerate(corners):
                places[vertex].append((face, place))

        sizes = [5 + len(others) + 2 * len(places[vertex]) for vertex, others in neighbors.items()]
        sizes += [4 + len(corners) for corners in faces]
        addresses = np.cumsum([DIRECTION_CELLS**3, *sizes]).tolist()
        self.addresses = addresses[: len(neighbors)]
        self.positions = model.mesh_vert[model.mesh_vertadr[mesh] + np.array(list(neighbors))]
        address_of = dict(zip(neighbors, self.addresses, strict=True))
        face_addresses = addresses[len(neighbors) :]

        steps = np.arange(DIRECTION_CELLS) - (DIRECTION_CELLS - 1) / 2
        directions = np.array(list(itertools.product(steps, repeat=3)))
        words = [self.addresses[best] for best in (directions @ self.positions.T).argmax(1)]
        for vertex, position in zip(neighbors, float_words(self.positions).tolist(), strict=True):
            words += [*position, len(neighbors[vertex]), len(places[vertex])]
            words += [address_of[other] for other in neighbors[vertex]]
            for face, place in places[vertex]:
                words += [face_addresses[face], place]
        normals = float_words(model.mesh_polynormal[rows]).tolist()
        for corners, normal in zip(faces, normals, strict=True):
            words += [*normal, len(corners), *map(address_of.__getitem__, corners)]
        self.words = np.array(words, np.int32)

    def vertex_near(self, position: np.ndarray) -> int:
        return self.addresses[np.linalg.norm(self.positions - position, axis=1).argmin()]


def level_anchors(compiled: mujoco.MjModel) -> dict[int, np.ndarray]:
    """Finds the point that MuJoCo takes as lowest, in its geom's frame, where there is a tie.

    All vertices of a level face are lowest, as far as float32 can tell, and which contacts a plane
    gets depends on the choice. This covers the geoms that are level at qpos0 or in a keyframe.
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
