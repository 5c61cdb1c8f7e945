// A mesh's convex hull, as neuroevo/physics/collision/hulls.py packs it.
//
// A vertex or a face goes by where its record starts among the hull's words.
#pragma once
#include "collision/vec.h"

namespace ne {

constexpr int DIRECTION_CELLS = 8;  // along each axis of the table of vertices to start from

struct Hull {
  const int* words;

  NE_FUNCTION Vec position(int vertex) const { return vec_at(words + vertex); }
  NE_FUNCTION int neighbor_count(int vertex) const { return words[vertex + 3]; }
  NE_FUNCTION int face_count(int vertex) const { return words[vertex + 4]; }
  NE_FUNCTION const int* neighbors(int vertex) const { return words + vertex + 5; }
  NE_FUNCTION int face_at(int vertex, int which) const { return neighbors(vertex)[neighbor_count(vertex) + 2 * which]; }
  // Where the vertex is among the corners of that face.
  NE_FUNCTION int place_in_face(int vertex, int which) const { return neighbors(vertex)[neighbor_count(vertex) + 2 * which + 1]; }

  NE_FUNCTION Vec normal(int face) const { return vec_at(words + face); }
  NE_FUNCTION int corner_count(int face) const { return words[face + 3]; }
  // Corners go counterclockwise, seen from outside.
  NE_FUNCTION int corner(int face, int place) const { return words[face + 4 + place % corner_count(face)]; }

  // Climbs to the vertex that is furthest in a direction, from one that is furthest in a similar one.
  NE_FUNCTION int furthest(Vec direction) const {
    const double scale = 0.499 * DIRECTION_CELLS / max(max(abs(direction.x), abs(direction.y)), max(abs(direction.z), 1e-200));
    const auto cell = [&](double part) { return int(min(DIRECTION_CELLS - 1., max(0., part * scale + DIRECTION_CELLS / 2))); };
    int best = words[(cell(direction.x) * DIRECTION_CELLS + cell(direction.y)) * DIRECTION_CELLS + cell(direction.z)];
    double highest = dot(position(best), direction);
    for (int from = -1; from != best;) {
      from = best;
      for (int i = 0; i < neighbor_count(from); i++) {
        const int neighbor = neighbors(from)[i];
        const double height = dot(position(neighbor), direction);
        best = height > highest ? neighbor : best;
        highest = max(highest, height);
      }
    }
    return best;
  }
};

}  // namespace ne
