// A sphere on a height field, in all lanes at once: a walking robot's most common contact.
//
// It gives the contacts of prisms.h wherever the sphere's nearest point on each prism is on its top. The lanes
// in which that may not hold, at a cliff or at the field's rim, are left to that file.
#pragma once
#include "collision/prisms.h"

namespace ne {

struct LaneVec {
  Lane x, y, z;
};

NE_FUNCTION LaneVec operator+(const LaneVec& a, const LaneVec& b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
NE_FUNCTION LaneVec operator-(const LaneVec& a, const LaneVec& b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
NE_FUNCTION LaneVec operator*(const LaneVec& a, Lane factor) { return {a.x * factor, a.y * factor, a.z * factor}; }
NE_FUNCTION Lane dot(const LaneVec& a, const LaneVec& b) { return fma(a.x, b.x, fma(a.y, b.y, a.z * b.z)); }
NE_FUNCTION LaneVec either(Mask mask, const LaneVec& a, const LaneVec& b) {
  return {select(mask, a.x, b.x), select(mask, a.y, b.y), select(mask, a.z, b.z)};
}

struct LaneContact {
  Lane dist;
  LaneVec position, normal;
};

struct SphereOnField {
  HeightField field;
  LaneVec center;
  Lane radius, margin;
  Mask lanes;       // that this serves
  Mask left_out{};  // that it has given up
  Mask touches{}, has_contact{};

  NE_FUNCTION Lane height_at(IntLane index) const { return gather(field.heights(), index) - center.z; }

  // Adds the contact with a triangle that has a right angle at `corner`, a point that is relative to the
  // center and has this index in the grid. Its legs go along x in the direction SIDE, and along y against it.
  template <int SIDE, class Add>
  NE_FUNCTION void touch_triangle(Mask near, const LaneVec& corner, IntLane index, Lane x_end_height, Lane y_end_height, const Add& add) {
    const float x_leg = SIDE * field.spacing(0), y_leg = -SIDE * field.spacing(1);
    const Lane zero{}, x_rise = x_end_height - corner.z, y_rise = y_end_height - corner.z;
    const LaneVec steep{x_rise * (-1 / x_leg), y_rise * (-1 / y_leg), zero + 1.f};
    const LaneVec up = steep * (1.f / sqrt(dot(steep, steep)));
    const Lane height = -dot(corner, up), reach = radius + margin;
    near &= height < reach;
    if (!any(near)) return;

    // How far along each leg a point is.
    const auto x_share = [&](const LaneVec& point) { return (point.x - corner.x) * (1 / x_leg); };
    const auto y_share = [&](const LaneVec& point) { return (point.y - corner.y) * (1 / y_leg); };
    const auto is_over = [&](const LaneVec& point, float slack) {
      return min(min(x_share(point), y_share(point)), 1.f - x_share(point) - y_share(point)) >= -slack;
    };
    const auto nearest_on = [](const LaneVec& start, const LaneVec& span) { return start + span * clip(-dot(start, span) / dot(span, span), 0.f, 1.f); };
    const auto nearer = [](const LaneVec& a, const LaneVec& b) { return either(dot(b, b) < dot(a, a), b, a); };
    const LaneVec x_span{zero + x_leg, zero, x_rise}, y_span{zero, zero + y_leg, y_rise}, foot = up * -height;
    const LaneVec on_edge = nearer(nearer(nearest_on(corner, x_span), nearest_on(corner, y_span)), nearest_on(corner + x_span, y_span - x_span));
    const Mask is_on_face = is_over(foot, 0.f);
    const LaneVec nearest = either(is_on_face, foot, on_edge);
    left_out |= near & !(nearest.z < -1e-3f * radius);
    const Lane distance = sqrt(dot(nearest, nearest)), dist = distance - radius;
    near &= dist < margin;
    touches |= near;
    if (!any(near)) return;

    const LaneVec normal = either(is_on_face, up, nearest * (-1.f / max(distance, 1e-20f)));
    LaneContact contact{dist, normal * -(radius + 0.5f * dist), normal};
    const Mask is_askew = near & (dot(normal, up) <= SAME_NORMAL);
    if (any(is_askew)) {
      // As `Prism::lean_of`. Across each edge the ground's slope changes along `outward`, by what the far corner shows.
      Mask leans{}, is_flat{};
      const auto check_seam = [&](Mask is_on, int far, Lane level_height, float outward_x, float outward_y) {
        const Lane drop = level_height - height_at(index + far);
        const LaneVec beyond{fma(drop, outward_x, steep.x), fma(drop, outward_y, steep.y), steep.z};
        const auto outward_part = [&](const LaneVec& v) { return fma(v.x, outward_x, v.y * outward_y); };
        const Mask is_ridge = drop * up.z > RIDGE;
        const Mask is_within = is_ridge & (outward_part(normal) <= outward_part(beyond) * normal.z);
        leans |= is_on & (outward_part(normal) > outward_part(up) * dot(normal, up)) & !is_within;
        is_flat |= is_on & !is_ridge & (dot(beyond, up) * dot(beyond, up) > SAME_NORMAL * SAME_NORMAL * dot(beyond, beyond));
      };
      const int x_step = SIDE, y_step = -SIDE * field.columns();
      check_seam(y_share(nearest) <= ON_EDGE, x_step - y_step, x_end_height - y_rise, 0.f, -1 / y_leg);
      check_seam(x_share(nearest) <= ON_EDGE, y_step - x_step, y_end_height - x_rise, -1 / x_leg, 0.f);
      check_seam(x_share(nearest) + y_share(nearest) >= 1.f - ON_EDGE, x_step + y_step, x_end_height + y_rise, 1 / x_leg, 1 / y_leg);
      leans &= is_askew;

      // As `Prism::straighten`: of the sphere's lowest point if that is about over the triangle, or else of its nearest.
      const Mask takes_lowest = is_over(foot, ON_EDGE);
      const LaneVec grown = either(takes_lowest, up, normal) * -(radius + 0.5f * margin);
      const Lane grown_height = height + dot(grown, up), projected = grown_height + 0.5f * margin;
      const Mask is_dropped = is_flat | (radius - height > GRAZING * (margin - dist)) | (dot(normal, up) < 0.f) | (projected >= margin);
      near &= !leans | takes_lowest | (!is_dropped & is_over(grown - up * grown_height, ON_EDGE));
      contact = {select(leans, projected, dist), either(leans, grown - up * (0.5f * (projected - margin)), contact.position), either(leans, up, normal)};
    }
    has_contact |= near;
    add(near, contact);
  }

  // Calls `add(lanes, contact)` for each triangle, with a position that is relative to the center.
  template <class Add>
  NE_FUNCTION void collide(const Add& add) {
    const int columns = field.columns();
    const Lane reach = radius + margin;
    const Lane x = (center.x + field.half_size(0)) / field.spacing(0), x_reach = reach / field.spacing(0);
    const Lane y = (center.y + field.half_size(1)) / field.spacing(1), y_reach = reach / field.spacing(1);
    left_out = lanes & !((x - x_reach > 1.f) & (x + x_reach < columns - 2.f) & (y - y_reach > 1.f) & (y + y_reach < field.rows() - 2.f));
    lanes &= !left_out;
    const auto cell = [&](Lane coordinate) { return to_int(select(lanes, coordinate, 1.f)); };
    const IntLane first_column = cell(x - x_reach), last_column = cell(x + x_reach), first_row = cell(y - y_reach), last_row = cell(y + y_reach);
    // Lanes that have fewer cells than others stay on their last.
    const auto next = [](IntLane index, IntLane last) { return index + ((index < last) & 1); };
    // The grid's middle is at the origin. So a point's coordinate is exact before it is rounded once.
    const auto offset = [&](IntLane index, int axis, Lane from) { return fma(to_float(index) - 0.5f * (field.words[axis] - 1), field.spacing(axis), -from); };

    IntLane row = first_row;
    for (Mask in_row = lanes; any(in_row); in_row &= row < last_row, row = next(row, last_row)) {
      IntLane column = first_column;
      for (Mask in_cell = in_row; any(in_cell); in_cell &= column < last_column, column = next(column, last_column)) {
        const IntLane index = row * columns + column, above = index + columns;
        const Lane low_left = height_at(index), low_right = height_at(index + 1), high_left = height_at(above), high_right = height_at(above + 1);
        const Mask near = in_cell & (max(max(low_left, low_right), max(high_left, high_right)) > -reach);
        if (!any(near)) continue;
        touch_triangle<1>(near, {offset(column, 0, center.x), offset(row + 1, 1, center.y), high_left}, above, high_right, low_left, add);
        touch_triangle<-1>(near, {offset(column + 1, 0, center.x), offset(row, 1, center.y), low_right}, index + 1, low_left, high_right, add);
      }
    }
    left_out |= touches & !has_contact;
  }
};

}  // namespace ne
