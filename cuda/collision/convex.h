// A convex geom, as its furthest point in each direction and as its flat faces.
//
// A sphere is a point and a capsule a segment: their `radius` is added once the distance is known.
#pragma once
#include "collision/hull.h"

namespace ne {

// MuJoCo's numbers. A prism is one triangle of a height field, with the solid ground below it.
enum GeomType { PRISM = 1, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH };

constexpr int CAP_CORNERS = 16;  // of the polygon that stands for a cylinder's cap
constexpr int MAX_CORNERS = NE_MAX_CORNERS > CAP_CORNERS ? NE_MAX_CORNERS : CAP_CORNERS;

// Vertices and faces are numbered by type.
//   box       a vertex has a bit for each axis on whose positive side it is; a face is 2 axis + that bit
//   cylinder  the top rim and cap are 0, and the bottom ones 1
//   prism     vertices 0 to 2 are on top and 3 to 5 below them; faces 0 to 2 are the walls that follow
//             those vertices, then come TOP and BOTTOM
//   mesh      see hull.h
constexpr int TOP = 3, BOTTOM = 4;

struct Support {
  Vec point;
  int vertex;
};

struct Convex {
  GeomType type;
  Frame frame;
  Vec size;
  Hull hull;
  Vec top[3];     // a prism's triangle, counterclockwise from above
  double bottom;  // and the height of its base

  NE_FUNCTION double radius() const { return type == SPHERE || type == CAPSULE ? size.x : 0; }
  NE_FUNCTION bool has_faces() const { return type == PRISM || type >= CYLINDER; }
  NE_FUNCTION bool is_curved() const { return type == ELLIPSOID || type == CYLINDER; }

  // The three methods below are for a box, a prism or a mesh.
  NE_FUNCTION Vec local_vertex(int vertex) const {
    if (type == MESH) return hull.position(vertex);
    if (type == PRISM) return vertex < 3 ? top[vertex] : Vec{top[vertex - 3].x, top[vertex - 3].y, bottom};
    return {vertex & 1 ? size.x : -size.x, vertex & 2 ? size.y : -size.y, vertex & 4 ? size.z : -size.z};
  }

  NE_FUNCTION Vec vertex_position(int vertex) const { return frame.place(local_vertex(vertex)); }

  // The other end of an edge at a vertex. There is one for each face there.
  NE_FUNCTION int edge_end(int vertex, int which) const {
    if (type == BOX) return vertex ^ (1 << which);
    if (type == PRISM) return which == 2 ? (vertex + 3) % 6 : vertex / 3 * 3 + (vertex + 1 + which) % 3;
    const int face = hull.face_at(vertex, which);
    return hull.corner(face, hull.place_in_face(vertex, which) + hull.corner_count(face) - 1);
  }

  NE_FUNCTION Support local_support(Vec direction) const {
    if (type == MESH) {
      const int vertex = hull.furthest(direction);
      return {hull.position(vertex), vertex};
    }
    if (type == PRISM) {
      const Vec along{direction.x, direction.y, max(direction.z, 0.)};
      const double heights[] = {dot(top[0], along), dot(top[1], along), dot(top[2], along)};
      const int better = heights[1] > heights[0], best = heights[2] > max(heights[0], heights[1]) ? 2 : better;
      return {{top[best].x, top[best].y, direction.z < 0 ? bottom : top[best].z}, best + 3 * (direction.z < 0)};
    }
    const Vec signs{sign(direction.x), sign(direction.y), sign(direction.z)};
    switch (type) {
      case BOX: return {size * signs, (signs.x > 0) + 2 * (signs.y > 0) + 4 * (signs.z > 0)};
      case CYLINDER: return {unit({direction.x, direction.y, 0}) * size.x + Vec{0, 0, size.y * signs.z}, signs.z < 0};
      case CAPSULE: return {{0, 0, size.y * signs.z}, 0};
      case ELLIPSOID: return {unit(direction * size) * size, 0};
      default: return {};
    }
  }

  NE_FUNCTION Support support(Vec direction) const {
    const Support local = local_support(frame.unrotate(direction));
    return {frame.place(local.point), local.vertex};
  }

  NE_FUNCTION int face_count(int vertex) const {
    return type == MESH ? hull.face_count(vertex) : type == CYLINDER ? 1 : has_faces() ? 3 : 0;
  }

  NE_FUNCTION int face_at(int vertex, int which) const {
    if (type == MESH) return hull.face_at(vertex, which);
    if (type == BOX) return 2 * which + (vertex >> which & 1);
    if (type == PRISM) return which == 0 ? (vertex < 3 ? TOP : BOTTOM) : (vertex + which + 1) % 3;
    return vertex;
  }

  NE_FUNCTION Vec normal(int face) const {
    if (type == MESH) return frame.rotate(hull.normal(face));
    if (type == BOX) return frame.rotate(along_axis(face / 2, face & 1 ? 1 : -1));
    if (type == CYLINDER) return face ? -frame.z : frame.z;
    if (face == BOTTOM) return -frame.z;
    if (face == TOP) return frame.rotate(unit(cross(top[1] - top[0], top[2] - top[0])));
    return frame.rotate(unit(cross(top[(face + 1) % 3] - top[face], {0, 0, 1})));
  }

  NE_FUNCTION int corner_count(int face) const {
    if (type == MESH) return hull.corner_count(face);
    return type == CYLINDER ? CAP_CORNERS : type == PRISM && face >= TOP ? 3 : 4;
  }

  // Corners go clockwise, seen from outside. Each type starts where MuJoCo does, since the choice of
  // four contacts among many depends on that.
  NE_FUNCTION Vec corner(int face, int place) const {
    if (type == MESH) return vertex_position(hull.corner(face, hull.corner_count(face) - 1 - place));
    if (type == BOX) {
      constexpr int FACES[] = {0x0462, 0x5137, 0x0154, 0x6732, 0x1023, 0x4576};  // a vertex in each digit
      return vertex_position(FACES[face] >> 4 * place & 7);
    }
    if (type == PRISM) {
      if (face >= TOP) return vertex_position(face == TOP ? 2 - place : 3 + place);
      return vertex_position((face + (place == 1 || place == 2)) % 3 + 3 * (place >= 2));
    }
    constexpr double SINES[] = {0, 0.3826834323650898, 0.7071067811865476, 0.9238795325112867, 1};
    const auto sine = [&](int step) { return SINES[step % 8 > 4 ? 8 - step % 8 : step % 8] * (step % 16 > 8 ? -1 : 1); };
    const double side = face ? -1 : 1;
    return frame.place({size.x * sine(place + 4), -side * size.x * sine(place), side * size.y});
  }
};

}  // namespace ne
