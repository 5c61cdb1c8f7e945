"""The limits on what may collide, and on what a ray may meet."""

from collections.abc import Callable, Collection, Iterator

import mujoco

from neuroevo.physics.collision.colliders import COLLIDERS
from neuroevo.physics.collision.hulls import polygons
from neuroevo.physics.collision.pairs import Pair, colliding_pairs
from neuroevo.physics.collision.scene import point_count
from neuroevo.physics.collision.shapes import HEIGHT_FIELD, MESH
from neuroevo.physics.model import Flag, Model
from neuroevo.physics.sensors.rangefinder import visible_geoms
from neuroevo.physics.support.naming import Blocker, blame, word

MAX_PLANE_POINTS = 512  # each has its place on the stack
MAX_PAIRS = 10_000
MAX_HULL_VERTICES = 50_000
MAX_FACE_CORNERS = 512  # clipping a face keeps four times as many on the stack
MAX_RAY_TRIANGLES = 500_000  # of a mesh
MAX_HEIGHTS = 2048 * 2048  # of a height field

_GEOM = mujoco.mjtObj.mjOBJ_GEOM
_KNOWN_TYPES = {kind for types in COLLIDERS for kind in types}
_FEWER = (
    "let fewer geoms collide, with contype and conaffinity or <exclude>; "
    "the others then pass through each other"
)
_COARSER = "use a coarser one, which is a slightly different shape"


def _assets_where(
    model: Model, geoms: Collection[int], kind: int, is_at_fault: Callable[[int], bool]
) -> list[int]:
    """Returns the geoms of a type whose mesh or height field is at fault."""
    alike = (geom for geom in sorted(geoms) if model.geom_type[geom] == kind)
    return [geom for geom in alike if is_at_fault(model.geom_dataid[geom])]


def _large_height_fields(model: Model, geoms: Collection[int]) -> Iterator[Blocker]:
    def is_large(field: int) -> bool:
        return int(model.hfield_nrow[field]) * int(model.hfield_ncol[field]) > MAX_HEIGHTS

    feature = f"a height field of over {MAX_HEIGHTS:,} points"
    yield from blame(
        model, feature, _GEOM, _assets_where(model, geoms, HEIGHT_FIELD, is_large), _COARSER
    )


def _hulls(model: Model, geoms: Collection[int]) -> Iterator[Blocker]:
    def has_none(mesh: int) -> bool:
        return not model.mesh_polynum[mesh] or model.mesh_graphadr[mesh] < 0

    def is_large(mesh: int) -> bool:
        return (
            not has_none(mesh) and model.mesh_graph[model.mesh_graphadr[mesh]] > MAX_HULL_VERTICES
        )

    def has_large_face(mesh: int) -> bool:
        return model.mesh_polyvertnum[polygons(model, mesh)].max(initial=0) > MAX_FACE_CORNERS

    simplify = "set the mesh's maxhullvert, which cuts off its finest corners"
    for feature, is_at_fault, remedy in (
        ("a colliding mesh that has no convex hull", has_none, "give the mesh some thickness"),
        (f"a convex hull of over {MAX_HULL_VERTICES:,} vertices", is_large, simplify),
        (f"a convex hull with a face of over {MAX_FACE_CORNERS} corners", has_large_face, simplify),
    ):
        yield from blame(
            model, feature, _GEOM, _assets_where(model, geoms, MESH, is_at_fault), remedy
        )


def _unknown_types(model: Model, pairs: list[Pair]) -> Iterator[Blocker]:
    geoms = sorted({geom for pair in pairs for geom in pair.geoms})
    for kind in sorted(set(model.geom_type[geoms]) - _KNOWN_TYPES):
        feature = f"collisions of {word(mujoco.mjtGeom(kind))} geoms"
        remedy = "build their shapes from several convex geoms, which only come close to them"
        at_fault = [geom for geom in geoms if model.geom_type[geom] == kind]
        yield from blame(model, feature, _GEOM, at_fault, remedy)


def collision_blockers(model: Model) -> Iterator[Blocker]:
    pairs = list(colliding_pairs(model))
    yield from _unknown_types(model, pairs)
    supported = [pair for pair in pairs if pair.types in COLLIDERS]
    geoms = {geom for pair in supported for geom in pair.geoms}
    yield from _hulls(model, geoms)
    yield from _large_height_fields(model, geoms)

    if model.disables(Flag.mjDSBL_NATIVECCD) and any(pair.collider.searches for pair in supported):
        remedy = "enable it, which moves the contacts of cylinders, meshes and height fields"
        yield Blocker('<flag nativeccd="disable">', (), remedy)
    points = point_count([pair for pair in supported if pair.is_with_plane])
    if points > MAX_PLANE_POINTS:
        feature = f"{points} points that may touch a plane, of at most {MAX_PLANE_POINTS}"
        yield Blocker(feature, (), _FEWER)
    if len(pairs) > MAX_PAIRS:
        yield Blocker(f"{len(pairs):,} pairs of geoms, of at most {MAX_PAIRS:,}", (), _FEWER)


def ray_blockers(model: Model) -> Iterator[Blocker]:
    geoms = visible_geoms(model)
    yield from _large_height_fields(model, geoms)
    large = _assets_where(
        model, geoms, MESH, lambda mesh: model.mesh_facenum[mesh] > MAX_RAY_TRIANGLES
    )
    feature = f"a rangefinder that sees a mesh of over {MAX_RAY_TRIANGLES:,} triangles"
    yield from blame(model, feature, _GEOM, large, _COARSER)
    unknown = [geom for geom in geoms if model.geom_type[geom] not in _KNOWN_TYPES]
    remedy = "make them transparent, so that the rays pass through them"
    yield from blame(model, "a rangefinder that sees sdf geoms", _GEOM, unknown, remedy)
