// The distance between two convex geoms, by the method of Gilbert, Johnson and Keerthi.
//
// It works on their Minkowski difference: all of the first's points less all of the second's. That
// holds the origin if they overlap. Otherwise its nearest point to the origin gives their distance.
#pragma once
#include "collision/convex.h"

namespace ne {

// The model's options. EPA has a bit of a 64-bit word for each vertex, which limits its iterations.
constexpr double CCD_TOLERANCE = NE_CCD_TOLERANCE;
constexpr int CCD_ITERATIONS = NE_CCD_ITERATIONS < 60 ? NE_CCD_ITERATIONS : 60;

// A point of the Minkowski difference.
struct Difference {
  Vec point;
  Support first;
  int second_vertex;
};

NE_FUNCTION Difference support(const Convex& first, const Convex& second, Vec direction) {
  const Support on_first = first.support(direction), on_second = second.support(-direction);
  return {on_first.point - on_second.point, on_first, on_second.vertex};
}

// A point among up to four others, as their weighted sum.
struct Blend {
  Vec point;
  double weights[4];
};

struct Simplex {
  Difference corners[4];
  int count;
  Blend nearest;  // to the origin

  NE_FUNCTION Blend nearest_on_edge(int i, int j) const {
    const Vec start = corners[i].point, span = corners[j].point - start;
    const double share = min(max(0., -dot(start, span) / max(dot(span, span), 1e-200)), 1.);
    Blend blend{start + span * share, {}};
    blend.weights[i] = 1 - share;
    blend.weights[j] = share;
    return blend;
  }

  // The nearest point of the triangle's plane, whose weights may be negative. They are NaN if it has no area.
  NE_FUNCTION Blend projection(int i, int j, int k) const {
    const Vec a = corners[i].point, b = corners[j].point, c = corners[k].point;
    const Vec normal = cross(b - a, c - a), scaled = normal * (1 / dot(normal, normal));
    Blend blend{scaled * dot(normal, a), {}};
    blend.weights[i] = dot(cross(b, c - b), scaled);
    blend.weights[j] = dot(cross(c, a - c), scaled);
    blend.weights[k] = 1 - blend.weights[i] - blend.weights[j];
    return blend;
  }

  static NE_FUNCTION void keep_nearer(Blend& best, const Blend& other) {
    if (dot(other.point, other.point) < dot(best.point, best.point)) best = other;
  }

  NE_FUNCTION Blend nearest_on_triangle(int i, int j, int k) const {
    const Blend inside = projection(i, j, k);
    if (inside.weights[i] > 0 && inside.weights[j] > 0 && inside.weights[k] > 0) return inside;
    Blend best{{FAR, FAR, FAR}, {}};
    if (!(inside.weights[i] > 0)) keep_nearer(best, nearest_on_edge(j, k));
    if (!(inside.weights[j] > 0)) keep_nearer(best, nearest_on_edge(i, k));
    if (!(inside.weights[k] > 0)) keep_nearer(best, nearest_on_edge(i, j));
    return best;
  }

  NE_FUNCTION Blend nearest_in_tetrahedron() const {
    const Vec a = corners[0].point, b = corners[1].point, c = corners[2].point, d = corners[3].point;
    const double volumes[] = {dot(b, cross(c, d)), -dot(a, cross(c, d)), dot(a, cross(b, d)), -dot(a, cross(b, c))};
    const double total = volumes[0] + volumes[1] + volumes[2] + volumes[3];
    Blend best{{FAR, FAR, FAR}, {}};
    NE_ROLLED for (int i = 0; i < 4; i++) {
      if (!(volumes[i] * total > 0)) keep_nearer(best, nearest_on_triangle((i + 1) % 4, (i + 2) % 4, (i + 3) % 4));
    }
    return best.point.x == FAR ? Blend{{}, {0.25, 0.25, 0.25, 0.25}} : best;
  }

  // Adds a corner, and drops those that the new nearest point does not need.
  NE_FUNCTION void add(const Difference& corner) {
    corners[count++] = corner;
    if (count == 1) nearest = {corner.point, {1}};
    else if (count == 2) nearest = nearest_on_edge(0, 1);
    else nearest = count == 3 ? nearest_on_triangle(0, 1, 2) : nearest_in_tetrahedron();
    int kept = 0;
    for (int i = 0; i < count; i++) {
      if (nearest.weights[i] == 0) continue;
      corners[kept] = corners[i];
      nearest.weights[kept++] = nearest.weights[i];
    }
    count = kept;
  }

  NE_FUNCTION Vec nearest_on_first() const {
    Vec point{};
    for (int i = 0; i < count; i++) point = point + corners[i].first.point * nearest.weights[i];
    return point;
  }
};

// Leaves the nearest points in `simplex`, or returns false once the geoms are known to be `cutoff` apart.
NE_OUT_OF_LINE bool gjk(const Convex& first, const Convex& second, Vec guess, double cutoff, Simplex& simplex) {
  const double tolerance = first.is_curved() || second.is_curved() ? CCD_TOLERANCE * CCD_TOLERANCE / 2 : 1e-16;
  Vec nearest = dot(guess, guess) > 0 ? guess : Vec{1, 0, 0};
  simplex.count = 0;
  for (int iteration = 0; iteration < CCD_ITERATIONS; iteration++) {
    const Difference corner = support(first, second, -nearest);
    const double squared = dot(nearest, nearest), reach = dot(nearest, corner.point);
    if (reach > 0 && reach * reach >= cutoff * cutoff * squared) return false;
    if (iteration && squared - reach < tolerance) break;
    simplex.add(corner);
    nearest = simplex.nearest.point;
    const double next_squared = dot(nearest, nearest);
    if (next_squared < 1e-24 || (iteration && !(next_squared < squared))) break;
  }
  return simplex.count > 0;  // it is empty if a pose is NaN
}

}  // namespace ne
