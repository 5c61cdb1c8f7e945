// The contacts of two convex geoms that lie flat on each other: MuJoCo's multiccd.
//
// GJK or EPA finds one contact. If a face lies on a face there, or an edge on a face, then the
// contacts are the corners of their overlap instead, and of many corners the four that span most.
#pragma once
#include "collision/epa.h"

namespace ne {

constexpr int MAX_MANIFOLD = 4;
// Of the angle within which MuJoCo takes faces and edges to lie on each other: about 5 degrees.
constexpr double ALIGNED_COSINE = 0.996, ALIGNED_SINE = 0.0888;

// The vertex, edge or face of a geom at which it touches, as up to three vertices.
struct Feature {
  const Convex& geom;
  int vertices[3], count;

  NE_FUNCTION void add(int vertex) {
    for (int i = 0; i < count; i++) {
      if (vertices[i] == vertex) return;
    }
    vertices[count++] = vertex;
  }

  // The faces at the first vertex are the candidates. This gives one's number, or -1 if it lacks another vertex.
  NE_FUNCTION int candidate_count() const { return geom.face_count(vertices[0]); }
  NE_FUNCTION int candidate(int which) const {
    const int face = geom.face_at(vertices[0], which);
    for (int i = 1; i < count; i++) {
      bool has_vertex = false;
      for (int k = 0; k < geom.face_count(vertices[i]); k++) has_vertex |= geom.face_at(vertices[i], k) == face;
      if (!has_vertex) return -1;
    }
    return face;
  }

  // Finds an edge here that lies flat on a face with this normal.
  NE_FUNCTION bool find_edge(Vec normal, Vec* ends) const {
    if (count == 3) return false;
    if (geom.type == CAPSULE || geom.type == CYLINDER) {
      const Vec axis = geom.frame.z;
      const Vec outward = geom.type == CAPSULE ? -normal : unit(axis * dot(axis, normal) - normal);
      ends[0] = geom.frame.origin + outward * geom.size.x - axis * geom.size.y;
      ends[1] = ends[0] + axis * (2 * geom.size.y);
      return abs(dot(axis, normal)) < ALIGNED_SINE;
    }
    ends[0] = geom.vertex_position(vertices[0]);
    for (int i = 0; i < (count == 2 ? 1 : candidate_count()); i++) {
      ends[1] = geom.vertex_position(count == 2 ? vertices[1] : geom.edge_end(vertices[0], i));
      if (abs(dot(unit(ends[1] - ends[0]), normal)) < ALIGNED_SINE) return true;
    }
    return false;
  }
};

// Convex, or with two corners an edge.
struct Polygon {
  Vec corners[2 * MAX_CORNERS];
  int count;

  NE_FUNCTION void add(Vec corner) {
    if (count < 2 * MAX_CORNERS) corners[count++] = corner;
  }
};

// Moves the last three of four corners on while the area of the four grows. `area` holds the greatest so far.
template <class Corners>
NE_FUNCTION bool widen(const Corners& corner, int count, int* four, double& area) {
  const auto advance = [&](int which) {
    int moved[] = {four[0], four[1], four[2], four[3]};
    moved[which] = (moved[which] + 1) % count;
    if (moved[which] == four[(which + 1) % 4]) return false;
    const Vec across = cross(corner(moved[2]) - corner(moved[0]), corner(moved[3]) - corner(moved[1]));
    if (!(dot(across, across) > area)) return false;
    area = dot(across, across);
    four[which] = moved[which];
    return true;
  };
  if (area == 0) {
    const Vec across = cross(corner(four[2]) - corner(four[0]), corner(four[3]) - corner(four[1]));
    area = dot(across, across);
  }
  bool grew = false;
  while (advance(3)) {
    grew = true;
    while (advance(2)) {}
    while (advance(1)) {}
  }
  return grew;
}

// Keeps four corners that span about the most, by widening from each corner in turn.
NE_FUNCTION void keep_widest_four(Polygon& polygon) {
  const auto corner = [&](int i) { return polygon.corners[i]; };
  int four[] = {0, 1, 2, 3};
  Vec widest[] = {corner(0), corner(1), corner(2), corner(3)};
  double area = 0;
  for (; four[0] < polygon.count; four[0]++) {
    for (int i = 1; i < 4 && four[i] == four[i - 1]; i++) four[i] = (four[i] + 1) % polygon.count;
    if (!widen(corner, polygon.count, four, area)) continue;
    for (int i = 0; i < 4; i++) widest[i] = corner(four[i]);
  }
  polygon.count = 0;
  for (const Vec& each : widest) polygon.add(each);
}

// Keeps the part of a polygon that is behind a plane (Sutherland and Hodgman).
NE_FUNCTION void clip(const Polygon& polygon, Vec point, Vec outward, Polygon& kept) {
  const bool is_edge = polygon.count == 2;
  kept.count = 0;
  for (int i = 0; i < polygon.count; i++) {
    const Vec from = polygon.corners[i], to = polygon.corners[i + 1 < polygon.count ? i + 1 : 0];
    const double before = dot(from - point, outward), after = dot(to - point, outward);
    if (before * after < 0 && !(is_edge && i)) kept.add(from + (to - from) * (before / (before - after)));
    if (after <= 0) kept.add(to);
  }
}

// Gives the corners of `polygon` that are over a face and within the margin of it, as contacts with
// that face first. `toward` is their normal.
NE_OUT_OF_LINE int contacts_on_face(const Convex& geom, int face, Polygon& polygon, Vec toward, double margin, Contact* contacts) {
  const Vec normal = geom.normal(face), origin = geom.corner(face, 0);
  Polygon other;
  Polygon *kept = &polygon, *spare = &other;
  Vec from = origin;
  for (int i = 1, count = geom.corner_count(face); i <= count; i++) {
    const Vec to = i < count ? geom.corner(face, i) : origin;
    clip(*kept, from, cross(normal, to - from), *spare);
    Polygon* const clipped = spare;
    spare = kept, kept = clipped, from = to;
  }
  spare->count = 0;
  for (int i = 0; i < kept->count; i++) {
    if (dot(kept->corners[i] - origin, normal) <= margin) spare->add(kept->corners[i]);
  }
  if (spare->count > MAX_MANIFOLD) keep_widest_four(*spare);
  for (int i = 0; i < spare->count; i++) {
    const double height = dot(spare->corners[i] - origin, normal), dist = height * dot(normal, toward);
    contacts[i] = {dist, spare->corners[i] - normal * height + toward * (dist / 2), toward};
  }
  return spare->count;
}

// Returns -1 if no faces lie on each other.
NE_FUNCTION int face_on_face(const Feature& first, const Feature& second, Vec normal, double margin, Contact* contacts) {
  int faces[] = {-1, -1};
  double best = ALIGNED_COSINE;
  for (int i = 0; i < first.candidate_count(); i++) {
    const int one = first.candidate(i);
    if (one < 0 || dot(first.geom.normal(one), normal) <= ALIGNED_SINE) continue;
    for (int k = 0; k < second.candidate_count(); k++) {
      const int other = second.candidate(k);
      if (other < 0) continue;
      const Vec inward = -second.geom.normal(other);
      const double alignment = dot(first.geom.normal(one), inward);
      if (dot(inward, normal) > ALIGNED_SINE && alignment > best) best = alignment, faces[0] = one, faces[1] = other;
    }
  }
  if (faces[0] < 0) return -1;
  Polygon polygon;
  polygon.count = 0;
  for (int i = 0; i < second.geom.corner_count(faces[1]); i++) polygon.add(second.geom.corner(faces[1], i));
  return contacts_on_face(first.geom, faces[0], polygon, -second.geom.normal(faces[1]), margin, contacts);
}

// Returns -1 if no edge lies on a face. `outward` and the contacts' normals are from the face's geom.
NE_FUNCTION int edge_on_face(const Feature& with_edge, const Feature& with_face, Vec outward, double margin, Contact* contacts) {
  int face = -1;
  double best = ALIGNED_COSINE;
  Polygon edge;
  for (int i = 0; i < with_face.candidate_count(); i++) {
    const int candidate = with_face.candidate(i);
    if (candidate < 0) continue;
    const Vec normal = with_face.geom.normal(candidate);
    Vec ends[2];
    if (dot(normal, outward) <= best || !with_edge.find_edge(normal, ends)) continue;
    best = dot(normal, outward), face = candidate;
    edge.corners[0] = ends[0], edge.corners[1] = ends[1], edge.count = 2;
  }
  return face < 0 ? -1 : contacts_on_face(with_face.geom, face, edge, with_face.geom.normal(face), margin, contacts);
}

// Returns how many contacts replace the one that `simplex` describes. With none, that one stays.
NE_OUT_OF_LINE int manifold(const Convex& first, const Convex& second, const Simplex& simplex, Vec normal, double margin, Contact* contacts) {
  const auto can_lie_flat = [](const Convex& geom) { return geom.has_faces() || geom.type == CAPSULE; };
  if (!can_lie_flat(first) || !can_lie_flat(second)) return 0;
  Feature features[] = {{first, {}, 0}, {second, {}, 0}};
  for (int i = 0; i < simplex.count; i++) {
    features[0].add(simplex.corners[i].first.vertex);
    features[1].add(simplex.corners[i].second_vertex);
  }
  int count = face_on_face(features[0], features[1], normal, margin, contacts);
  const int smaller = features[1].count < features[0].count;
  for (int attempt = 0; attempt < 2 && count < 0; attempt++) {
    const int with_edge = smaller ^ attempt;
    count = edge_on_face(features[with_edge], features[1 - with_edge], with_edge ? normal : -normal, margin, contacts);
    for (int i = 0; i < count && !with_edge; i++) contacts[i].normal = -contacts[i].normal;
  }
  return max(count, 0);
}

}  // namespace ne
