// How deep two convex geoms overlap, by the expanding polytope algorithm.
//
// A polytope grows inside their Minkowski difference, always at its face nearest the origin, until
// that face is on the surface.
#pragma once
#include "collision/capsule_cylinder.h"
#include "collision/gjk.h"

namespace ne {

struct Polytope {
  static constexpr int MAX_VERTICES = 4 + CCD_ITERATIONS, MAX_FACES = 2 * MAX_VERTICES;

  struct Face {
    Vec normal;       // outward
    double distance;  // of its plane from the origin
    unsigned char corners[3];
  };

  Difference vertices[MAX_VERTICES];
  Face faces[MAX_FACES];
  int vertex_count = 0, face_count = 0;

  // Returns false if the face has no area or no room.
  NE_FUNCTION bool add_face(int i, int j, int k) {
    const Vec a = vertices[i].point, across = cross(vertices[j].point - a, vertices[k].point - a);
    if (!(dot(across, across) > 1e-40) || face_count == MAX_FACES) return false;
    const Vec normal = unit(across);
    faces[face_count++] = {normal, dot(normal, a), {(unsigned char)i, (unsigned char)j, (unsigned char)k}};
    return true;
  }

  NE_FUNCTION Face nearest_face() const {
    int best = 0;
    for (int i = 1; i < face_count; i++) best = faces[i].distance < faces[best].distance ? i : best;
    return faces[best];
  }

  // Replaces the faces that a new vertex sees by a fan from their outline. Returns false if that fails.
  NE_FUNCTION bool expand(const Difference& vertex) {
    unsigned long long edges[MAX_VERTICES];  // of those faces: a bit for each vertex that follows this one
    for (int i = 0; i < vertex_count; i++) edges[i] = 0;
    for (int i = face_count; i-- > 0;) {
      const Face& face = faces[i];
      if (dot(face.normal, vertex.point) - face.distance < 1e-13) continue;
      for (int side = 0; side < 3; side++) edges[face.corners[side]] |= 1ull << face.corners[(side + 1) % 3];
      faces[i] = faces[--face_count];
    }
    vertices[vertex_count] = vertex;
    for (int from = 0; from < vertex_count; from++) {
      for (int to = 0; edges[from] >> to; to++) {
        const bool is_outline = (edges[from] >> to & 1) && !(edges[to] >> from & 1);
        if (is_outline && !add_face(from, to, vertex_count)) return false;
      }
    }
    vertex_count++;
    return face_count > 0;
  }
};

// Adds corners to a simplex at the origin until it has volume.
NE_FUNCTION void fill_tetrahedron(const Convex& first, const Convex& second, Simplex& simplex) {
  for (; simplex.count < 4; simplex.count++) {
    const Vec start = simplex.corners[0].point;
    Vec direction{0.36, 0.48, 0.8};  // along no axis, where a geom's edges tend to be
    if (simplex.count > 1) {
      const Vec other = simplex.count > 2 ? simplex.corners[2].point - start : direction;
      direction = cross(simplex.corners[1].point - start, other);
    }
    const Difference ahead = support(first, second, direction), behind = support(first, second, -direction);
    simplex.corners[simplex.count] = dot(ahead.point - start, direction) > dot(start - behind.point, direction) ? ahead : behind;
  }
}

// Takes a simplex that holds the origin, and leaves there the triangle of the surface that is nearest.
// Returns its outward normal, or zero if the difference has no volume.
NE_OUT_OF_LINE Vec epa(const Convex& first, const Convex& second, Simplex& simplex) {
  fill_tetrahedron(first, second, simplex);
  Polytope polytope;
  for (const Difference& corner : simplex.corners) polytope.vertices[polytope.vertex_count++] = corner;
  const Vec a = simplex.corners[0].point;
  const bool sees_last = dot(cross(simplex.corners[1].point - a, simplex.corners[2].point - a), simplex.corners[3].point - a) > 0;
  const int b = sees_last ? 2 : 1, c = 3 - b;
  if (!(polytope.add_face(0, b, c) && polytope.add_face(0, 3, b) && polytope.add_face(b, 3, c) && polytope.add_face(c, 3, 0))) return {};

  const double tolerance = first.is_curved() || second.is_curved() ? CCD_TOLERANCE : 1e-12;
  Polytope::Face face = polytope.nearest_face();
  while (polytope.vertex_count < Polytope::MAX_VERTICES) {
    const Difference vertex = support(first, second, face.normal);
    if (!(dot(face.normal, vertex.point) - face.distance > tolerance) || !polytope.expand(vertex)) break;
    face = polytope.nearest_face();
  }

  // A flat side may be several triangles. The nearest point is in one of them.
  const auto take = [&](const Polytope::Face& taken) {
    for (int i = 0; i < 3; i++) simplex.corners[i] = polytope.vertices[taken.corners[i]];
    simplex.count = 3;
    simplex.nearest = simplex.projection(0, 1, 2);
    return min(min(simplex.nearest.weights[0], simplex.nearest.weights[1]), simplex.nearest.weights[2]);
  };
  double least_weight = take(face);
  for (int i = 0; i < polytope.face_count && least_weight < 0; i++) {
    const Polytope::Face& other = polytope.faces[i];
    if (dot(other.normal, face.normal) < 1 - 1e-9) continue;
    const double weight = take(other);
    if (weight > least_weight) face = other, least_weight = weight;
  }
  take(face);
  return face.normal;
}

// Finds the nearest or deepest points of two geoms, unless their dist is over the margin.
// `guess` is roughly from the second to the first. `simplex` is left with the features that touch.
NE_FUNCTION bool closest_contact(const Convex& first, const Convex& second, Vec guess, double margin, Simplex& simplex, Contact& contact) {
  if (first.type == CAPSULE && second.type == CYLINDER) {
    simplex.count = 1;
    simplex.corners[0].first.vertex = 0;
    contact = capsule_cylinder(first, second, simplex.corners[0].second_vertex);
    return contact.dist < margin;
  }
  const double radii = first.radius() + second.radius();
  if (!gjk(first, second, guess, margin + radii, simplex)) return false;
  const bool overlap = dot(simplex.nearest.point, simplex.nearest.point) < 1e-18;
  const Vec normal = overlap ? epa(first, second, simplex) : -unit(simplex.nearest.point);
  const double dist = -dot(simplex.nearest.point, normal) - radii;
  contact = {dist, simplex.nearest_on_first() + normal * (first.radius() + dist / 2), normal};
  return dist < margin && dot(normal, normal) > 0.5;
}

}  // namespace ne
