"""A model's hulls, heights and triangles, as one buffer of 32-bit words for cuda/collision/.

They are data and not source, so that a large mesh costs no compile time, and one kernel serves any
ground. The buffer starts with a few words for each geom; see `GeomWord` in calls.h.
"""

from collections.abc import Collection, Iterator

import mujoco
import numpy as np

from neuroevo.physics.collision.hulls import PackedHull, float_words, level_anchors, polygons
from neuroevo.physics.collision.shapes import HEIGHT_FIELD, MESH

_SHAPE_ADDRESS, _TIE_WINNER, _TRIANGLES_ADDRESS = range(3)


def _ceilings(heights: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the levels of `HeightField::ceilings`."""

    def with_next(grid: np.ndarray) -> np.ndarray:
        """Takes the greatest of each element and the three that follow it."""
        grid = np.pad(grid, (0, 1), mode="edge")
        grid = np.maximum(grid[:-1], grid[1:])
        return np.maximum(grid[:, :-1], grid[:, 1:])

    level = with_next(with_next(heights)[:-1, :-1])
    yield level
    while level.size > 1:
        level = with_next(level[::2, ::2])
        yield level


def _packed_height_field(model: mujoco.MjModel, field: int) -> np.ndarray:
    """Packs a height field for height_field.h."""
    rows, columns = model.hfield_nrow[field], model.hfield_ncol[field]
    half_x, half_y, scale, base = model.hfield_size[field]
    data = model.hfield_data[model.hfield_adr[field] :][: rows * columns]
    heights = (data.reshape(rows, columns) * scale).astype(np.float32)
    grids = [heights, *_ceilings(heights)]
    spacings = 2 * half_x / (columns - 1), 2 * half_y / (rows - 1)
    header = [columns, rows, *float_words([half_x, half_y, *spacings, base, heights.max()])]
    starts = np.cumsum([len(header) + len(grids), *(grid.size for grid in grids[:-1])])
    return np.concatenate([header, starts, *(float_words(grid.ravel()) for grid in grids)])


def _packed_triangles(model: mujoco.MjModel, mesh: int) -> np.ndarray:
    """Packs a mesh's triangles in its hierarchy of boxes, for `ray_to_mesh` in rays.h."""
    nodes = slice(model.mesh_bvhadr[mesh], model.mesh_bvhadr[mesh] + model.mesh_bvhnum[mesh])
    centers, halves = np.hsplit(model.bvh_aabb[nodes], 2)
    halves = halves + 1e-6 * (abs(centers) + halves)  # more than float32 rounds away
    boxes = float_words(np.hstack([centers - halves, centers + halves])).tolist()
    children, leaves = model.bvh_child[nodes].tolist(), model.bvh_nodeid[nodes].tolist()
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    triangles = float_words(model.mesh_vert[model.mesh_vertadr[mesh] + faces].reshape(-1, 9))
    words = [0]

    def pack(node: int) -> None:
        start = len(words)
        words.extend([*boxes[node], 0, leaves[node] >= 0])
        if leaves[node] >= 0:
            words.extend(triangles[leaves[node]].tolist())
        for child in children[node]:
            if child >= 0:
                pack(child)
        words[start + 6] = len(words)

    pack(0)
    words[0] = len(words)
    return np.array(words)


class Assets:
    """The buffer for the geoms that may collide, and for those that a ray may meet."""

    def __init__(
        self, model: mujoco.MjModel, colliding: Collection[int], visible: Collection[int]
    ) -> None:
        directory = np.zeros((model.ngeom, 3), np.int32)
        parts = [directory]

        def add(words: np.ndarray, geoms: list[int], column: int) -> None:
            directory[geoms, column] = sum(part.size for part in parts)
            parts.append(words)

        def by_asset(kind: int, geoms: Collection[int]) -> Iterator[tuple[int, list[int]]]:
            alike = [geom for geom in geoms if model.geom_type[geom] == kind]
            for asset in np.unique(model.geom_dataid[alike]):
                yield asset, [geom for geom in alike if model.geom_dataid[geom] == asset]

        self.most_corners = 0  # of any hull's face
        hulls = list(by_asset(MESH, colliding))
        anchors = level_anchors(model) if hulls else {}
        for mesh, geoms in hulls:
            hull = PackedHull(model, mesh)
            add(hull.words, geoms, _SHAPE_ADDRESS)
            for geom in geoms:
                directory[geom, _TIE_WINNER] = hull.vertex_near(
                    anchors.get(geom, hull.positions[0])
                )
            corners = model.mesh_polyvertnum[polygons(model, mesh)].max()
            self.most_corners = max(self.most_corners, int(corners))
        for field, geoms in by_asset(HEIGHT_FIELD, {*colliding, *visible}):
            add(_packed_height_field(model, field), geoms, _SHAPE_ADDRESS)
        for mesh, geoms in by_asset(MESH, visible):
            add(_packed_triangles(model, mesh), geoms, _TRIANGLES_ADDRESS)
        self.words = np.concatenate([part.ravel() for part in parts]).astype(np.int32)
