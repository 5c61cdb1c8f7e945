// How far along a ray it first meets a mesh or a height field: mj_rayMesh and mj_rayHfield. FAR is a miss.
#pragma once
#include "collision/height_field.h"

namespace ne {

struct Ray {
  Vec start, direction;

  struct Span {
    double enters, leaves;
  };

  // Where its line is inside a box. If that is nowhere, it enters after it leaves.
  NE_FUNCTION Span in_box(Vec low, Vec high) const {
    Span span{-FAR, FAR};
    NE_UNROLL for (int axis = 0; axis < 3; axis++) {
      const double inverse = 1 / (abs(direction[axis]) > 1e-30 ? direction[axis] : 1e-30);
      const double one = (low[axis] - start[axis]) * inverse, other = (high[axis] - start[axis]) * inverse;
      span = {max(span.enters, min(one, other)), min(span.leaves, max(one, other))};
    }
    return span;
  }

  // From either side (Moeller and Trumbore).
  NE_FUNCTION double to_triangle(Vec a, Vec b, Vec c) const {
    constexpr double SLACK = 1e-9;  // so that no ray slips between two triangles
    const Vec across = cross(direction, c - a), swept = cross(start - a, b - a);
    const double inverse = 1 / dot(b - a, across);
    const double u = dot(start - a, across) * inverse, v = dot(direction, swept) * inverse, distance = dot(c - a, swept) * inverse;
    return u >= -SLACK && v >= -SLACK && u + v <= 1 + SLACK && distance >= 0 ? distance : FAR;
  }
};

// `tree` has a record for each box of the hierarchy, depth first: its two far corners, where the record after
// all of its descendants starts, and 1 if a triangle's three corners follow. The first word is the tree's size.
NE_OUT_OF_LINE double ray_to_mesh(const int* tree, const Ray& ray) {
  double nearest = FAR;
  for (int node = 1; node < tree[0];) {
    const int* record = tree + node;
    const Ray::Span span = ray.in_box(vec_at(record), vec_at(record + 3));
    const bool is_met = max(span.enters, 0.) <= min(span.leaves, nearest);
    if (is_met && record[7]) nearest = min(nearest, ray.to_triangle(vec_at(record + 8), vec_at(record + 11), vec_at(record + 14)));
    node = is_met && !record[7] ? node + 8 : record[6];
  }
  return nearest;
}

NE_FUNCTION double ray_to_cell(const HeightField& field, GridPoint cell, const Ray& ray) {
  double nearest = FAR;
  for (int half = 0; half < 2; half++) {
    const Triangle triangle{cell.column, cell.row, half == 1};
    nearest = min(nearest, ray.to_triangle(field.vertex(triangle.corner(0)), field.vertex(triangle.corner(1)), field.vertex(triangle.corner(2))));
  }
  return nearest;
}

NE_OUT_OF_LINE double ray_to_height_field(const HeightField& field, const Ray& ray) {
  const double x = field.half_size(0), y = field.half_size(1);
  const Ray::Span base = ray.in_box({-x, -y, -field.base()}, {x, y, 0}), above = ray.in_box({-x, -y, -1e-9}, {x, y, field.peak() + 1e-9});
  double nearest = base.enters > base.leaves || base.leaves < 0 ? FAR : base.enters >= 0 ? base.enters : base.leaves;
  if (!(max(above.enters, 0.) <= above.leaves)) return nearest;

  const auto cell_at = [&](Vec point) { return GridPoint{field.cell(point.x, 0), field.cell(point.y, 1)}; };
  const auto point_at = [&](double distance) { return ray.start + ray.direction * distance; };
  for (int end = 0; end < 2; end++) {  // the outer walls, which are where the ground is overhead
    const double distance = end ? above.leaves : above.enters;
    const Vec point = point_at(distance), inside{point.x * (1 - 1e-9), point.y * (1 - 1e-9), point.z};
    if (distance >= 0 && ray_to_cell(field, cell_at(inside), {inside, {0, 0, 1}}) < FAR) nearest = min(nearest, distance);
  }

  GridPoint cell = cell_at(point_at(max(above.enters, 0.)));
  const GridPoint last = cell_at(point_at(above.leaves));
  for (int left = field.columns() + field.rows(); left > 0; left--) {
    const double hit = ray_to_cell(field, cell, ray);
    if (hit < FAR || (cell.column == last.column && cell.row == last.row)) return min(nearest, hit);
    const GridPoint step{last.column > cell.column ? 1 : -1, last.row > cell.row ? 1 : -1};
    const Vec exit = field.vertex({cell.column + (step.column > 0), cell.row + (step.row > 0)}) - ray.start;
    const bool leaves_in_x = abs(exit.x * ray.direction.y) < abs(exit.y * ray.direction.x);
    if (cell.row == last.row || (cell.column != last.column && leaves_in_x)) cell.column += step.column;
    else cell.row += step.row;
  }
  return nearest;
}

}  // namespace ne
