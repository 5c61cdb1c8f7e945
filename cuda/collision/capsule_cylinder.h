// A capsule against a cylinder. GJK and EPA close in on a round rim slowly, and this is ten times quicker.
//
// Along any direction the two are at most as far apart as they truly are. The direction along which they are
// furthest apart is the contact's normal, and it is one of a few that can each be found directly.
#pragma once
#include "collision/convex.h"

namespace ne {

// For the point (x, y) with x >= 0, the outward normal (cos, sin) of the nearest point on an ellipse's first
// quadrant. The ellipse has the half axes `wide` and `narrow`.
NE_FUNCTION Vec ellipse_normal(double x, double y, double wide, double narrow) {
  // With t = sin / cos, the root of this is wanted: y - t x + t (wide^2 - narrow^2) / sqrt(wide^2 + (narrow t)^2).
  // It is concave, so Newton's method reaches its last root from the right.
  const double excess = wide * wide - narrow * narrow;
  double t = min((max(y, 0.) + excess / max(narrow, 1e-12)) / max(x, 1e-12), 1e9);
  for (int iteration = 0; iteration < 30; iteration++) {
    const double inverse = 1 / sqrt(wide * wide + narrow * narrow * t * t);
    const double slope = excess * wide * wide * inverse * inverse * inverse - x;
    const double step = (y - t * x + t * excess * inverse) / slope;
    if (!(slope < 0 && step > 1e-9 * (1 + t) && t > 0)) break;
    t -= step;
  }
  return unit({1, max(t, 0.), 0});
}

// `cap` becomes the number of the cylinder's cap or rim that is nearer to the contact.
NE_OUT_OF_LINE Contact capsule_cylinder(const Convex& capsule, const Convex& cylinder, int& cap) {
  const double radius = cylinder.size.x, height = cylinder.size.y, length = capsule.size.y;
  const Vec center = cylinder.frame.unrotate(capsule.frame.origin - cylinder.frame.origin);
  const Vec axis = cylinder.frame.unrotate(capsule.frame.z);
  const auto flat = [](Vec point) { return Vec{point.x, point.y, 0}; };
  const auto within = [](double value, double bound) { return min(max(value, -bound), bound); };

  Vec outward{};  // from the cylinder to the capsule's axis
  double apart = -FAR;
  const auto consider = [&](Vec direction) {
    const double reach = radius * norm(flat(direction)) + height * abs(direction.z) + length * abs(dot(direction, axis));
    const double along = dot(direction, center);
    if (dot(direction, direction) > 0.5 && abs(along) - reach > apart) apart = abs(along) - reach, outward = along < 0 ? -direction : direction;
  };
  consider({0, 0, 1});
  const Vec across = unit({-axis.y, axis.x, 0});
  consider(dot(across, across) > 0.5 ? across : Vec{1, 0, 0});
  for (int end = 0; end < 2; end++) {
    const Vec point = center + axis * (end ? length : -length), spoke = unit(flat(point));
    consider(spoke);
    const double beyond = dot(point, spoke) - radius, above = point.z - within(point.z, height);
    if (beyond > 0 && above != 0) consider(unit(spoke * beyond + Vec{0, 0, above}));
  }
  // Seen along the capsule, a rim is an ellipse.
  const Vec upward = cross(axis, across);
  const double x = dot(center, across), y = dot(center, upward);
  const Vec normal = ellipse_normal(abs(x), abs(y) - height * abs(upward.z), radius, radius * abs(axis.z));
  consider(across * (x < 0 ? -normal.x : normal.x) + upward * (y < 0 ? -normal.y : normal.y));

  // The capsule touches with an end, or else where it passes the cylinder's furthest point or line.
  cap = outward.z < 0;
  const Vec rim = unit(flat(outward)) * radius + Vec{0, 0, cap ? -height : height};
  double along = dot(rim - center, axis);
  if (abs(outward.z) < 1e-9 && dot(across, across) > 0.5) along = -dot(flat(center), axis) / dot(flat(axis), axis);
  if (abs(dot(outward, axis)) > 1e-9) along = dot(outward, axis) > 0 ? -length : length;
  const double dist = apart - capsule.size.x;
  const Vec position = center + axis * within(along, length) - outward * (capsule.size.x + dist / 2);
  return {dist, cylinder.frame.place(position), -cylinder.frame.rotate(outward)};
}

}  // namespace ne
