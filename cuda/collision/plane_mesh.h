// A mesh on a plane. MuJoCo rests it on its lowest vertex and on up to three more, of the face there
// that looks most nearly down.
#pragma once
#include "collision/manifold.h"

namespace ne {

// `tie_winner` is the vertex to take if it is within `tie` of being the lowest. Returns the number of contacts.
NE_OUT_OF_LINE int collide_plane_mesh(const Frame& plane, const Convex& mesh, int tie_winner, double tie, double margin, Contact* contacts) {
  const Hull& hull = mesh.hull;
  const Vec up = mesh.frame.unrotate(plane.z);
  const double center_height = dot(mesh.frame.origin - plane.origin, plane.z);
  const auto height = [&](int vertex) { return dot(hull.position(vertex), up); };
  int lowest = hull.furthest(-up);
  if (height(tie_winner) - tie <= height(lowest)) lowest = tie_winner;
  if (!(center_height + height(lowest) < margin)) return 0;

  int count = 0;
  const auto add = [&](int vertex) {
    const double dist = center_height + height(vertex);
    contacts[count] = {dist, mesh.vertex_position(vertex) - plane.z * (dist / 2), plane.z};
    count += dist < margin;
  };
  add(lowest);
  if (!hull.face_count(lowest)) return count;  // it is in the middle of a nearly flat face

  int flattest = 0;
  for (int i = 1; i < hull.face_count(lowest); i++) {
    if (dot(hull.normal(hull.face_at(lowest, i)), up) < dot(hull.normal(hull.face_at(lowest, flattest)), up)) flattest = i;
  }
  const int face = hull.face_at(lowest, flattest), first = hull.place_in_face(lowest, flattest), corners = hull.corner_count(face);
  int four[] = {0, 1, 2, 3};
  double area = 0;
  if (corners > 4) widen([&](int i) { return hull.position(hull.corner(face, first + i)); }, corners, four, area);
  for (int i = 1; i < min(corners, 4); i++) {
    const int vertex = hull.corner(face, first + four[i]);
    if (height(vertex) <= 0) add(vertex);
  }
  return count;
}

}  // namespace ne
