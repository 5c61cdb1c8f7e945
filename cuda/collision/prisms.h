// A convex geom on a height field, which MuJoCo takes as a prism under each triangle.
//
// The walls between prisms are no surface. So a contact on a seam whose normal leans over such a wall,
// further than the ground there does, is moved onto the triangle or dropped. MuJoCo's manual gives
// only that much: the thresholds below are measured from its contacts.
#pragma once
#include "collision/height_field.h"
#include "collision/manifold.h"

namespace ne {

constexpr int MAX_FIELD_CONTACTS = 50;    // mjMAXCONPAIR
constexpr float SAME_NORMAL = 0.99999f;   // a cosine
constexpr float ON_EDGE = 1e-4f;          // a barycentric weight
constexpr float RIDGE = 1e-6f;            // meters by which a seam's far corner is below the triangle's plane
constexpr float GRAZING = 7;              // a geom this many times deeper under the plane than in the prism only grazes it
constexpr float SAME_PLACE = 1e-3f;       // as a share of the geom's bounding radius
constexpr float SIMILAR_NORMAL = 0.99f;

// Of contacts that coincide, it keeps the deepest.
struct DistinctContacts {
  Contact* contacts;
  double same_place;
  int count;

  NE_FUNCTION void add(const Contact& contact) {
    for (int i = 0; i < count; i++) {
      const Vec apart = contacts[i].position - contact.position;
      if (dot(apart, apart) >= same_place * same_place || dot(contacts[i].normal, contact.normal) <= SIMILAR_NORMAL) continue;
      if (contact.dist < contacts[i].dist) contacts[i] = contact;
      return;
    }
    if (count < MAX_FIELD_CONTACTS) contacts[count++] = contact;
  }
};

struct Prism {
  const HeightField& field;
  Triangle triangle;
  Convex solid;
  Vec up;  // the triangle's normal

  enum Lean { UPRIGHT, OVER_FLAT_SEAM, OVER_SEAM };

  NE_FUNCTION Vec edge(int which) const { return solid.top[(which + 1) % 3] - solid.top[which]; }
  NE_FUNCTION double height_of(Vec point) const { return dot(point - solid.top[0], up); }

  // Seen from above, how far a point is inside an edge: 0 on it, and 1 at the opposite corner.
  NE_FUNCTION double inside(int which, Vec point) const { return cross(edge(which), point - solid.top[which]).z / cross(edge(0), edge(1)).z; }

  NE_FUNCTION Lean lean_of(const Contact& contact) const {
    const Vec normal = contact.normal, on_prism = contact.position - normal * (contact.dist / 2);
    if (dot(normal, up) > SAME_NORMAL) return UPRIGHT;
    bool leans = false, is_flat = false;
    for (int which = 0; which < 3; which++) {
      if (inside(which, on_prism) > ON_EDGE || !field.has(triangle.across(which))) continue;
      const Vec far = field.vertex(triangle.across(which));
      const Vec beyond = unit(cross(far - solid.top[which], edge(which))), outward = cross(edge(which), {0, 0, 1});
      const bool is_ridge = height_of(far) < -RIDGE;
      const bool is_within = is_ridge && dot(normal, outward) * beyond.z <= dot(beyond, outward) * normal.z + 1e-6 * norm(outward);
      leans |= dot(normal, cross(edge(which), up)) > 0 && !is_within;
      is_flat |= !is_ridge && dot(beyond, up) > SAME_NORMAL;
    }
    return !leans ? UPRIGHT : is_flat ? OVER_FLAT_SEAM : OVER_SEAM;
  }

  // Makes the contact of the triangle with a point of the geom, if that is over it and near enough.
  // MuJoCo grows each of the two by half of the margin, the geom along `normal`.
  NE_FUNCTION bool project(Vec point, Vec normal, double margin, Contact& contact) const {
    const Vec grown = point - normal * (margin / 2), foot = grown - up * height_of(grown);
    const double dist = height_of(grown) + margin / 2;
    contact = {dist, grown - up * ((dist - margin) / 2), up};
    return dist < margin && min(min(inside(0, foot), inside(1, foot)), inside(2, foot)) >= -ON_EDGE;
  }

  // Moves a contact that leans onto the triangle, or returns false to drop it.
  NE_FUNCTION bool straighten(const Convex& geom, Vec deepest, Lean lean, double margin, Contact& contact) const {
    const Contact leaning = contact;
    if (project(deepest, up, margin, contact)) return true;
    if (lean == OVER_FLAT_SEAM || -height_of(deepest) > GRAZING * (margin - leaning.dist)) return false;
    const Vec on_geom = leaning.position + leaning.normal * (leaning.dist / 2);
    const bool is_on_underside = dot(on_geom - geom.frame.origin, up) <= 0;
    return is_on_underside && project(on_geom, leaning.normal, margin, contact) && height_of(geom.support(up).point) + geom.radius() > 0;
  }

  // Returns the number of contacts, which is at most 1 unless `has_multiccd`. `closest` is that of the bare prism.
  NE_FUNCTION int collide(const Convex& geom, double margin, bool has_multiccd, Contact* contacts, Contact& closest) const {
    const Support lowest = geom.support(-up);
    const Vec deepest = lowest.point - up * geom.radius();
    if (height_of(deepest) >= margin) return 0;
    Simplex simplex;
    const Vec center = (solid.top[0] + solid.top[1] + solid.top[2]) * (1. / 3);
    if (!closest_contact(solid, geom, center - geom.frame.origin, margin, simplex, closest)) return 0;

    Contact single = closest;
    if (const Lean lean = lean_of(closest)) {
      if (!straighten(geom, deepest, lean, margin, single)) return 0;
      simplex.count = 3;
      for (int i = 0; i < 3; i++) simplex.corners[i].first.vertex = i, simplex.corners[i].second_vertex = lowest.vertex;
    }
    const int count = has_multiccd ? manifold(solid, geom, simplex, single.normal, margin, contacts) : 0;
    if (!count) contacts[0] = single;
    return max(count, 1);
  }
};

// Adds the contacts of a geom whose lowest point is at `bottom`, with the cells from `low` to `high`.
NE_OUT_OF_LINE void collide_prisms(const HeightField& field, GridPoint low, GridPoint high, double bottom, const Convex& geom,
                                   double margin, bool has_multiccd, DistinctContacts& found) {
  Prism prism{field, {}, {PRISM, {{}, {1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}, {}};
  prism.solid.bottom = -field.base();
  Contact deepest{margin};
  Vec* const top = prism.solid.top;
  for (int row = low.row; row <= high.row; row++) {
    for (int half = 2 * low.column; half < 2 * high.column + 2; half++) {
      prism.triangle = {half / 2, row, half % 2 == 1};
      for (int i = 0; i < 3; i++) top[i] = field.vertex(prism.triangle.corner(i));
      if (max(max(top[0].z, top[1].z), top[2].z) + margin <= bottom) continue;
      prism.up = unit(cross(prism.edge(0), prism.edge(1)));
      Contact contacts[MAX_MANIFOLD], closest{margin};
      const int count = prism.collide(geom, margin, has_multiccd, contacts, closest);
      if (closest.dist < deepest.dist && dot(closest.normal, closest.normal) > 0.5) deepest = closest;
      for (int i = 0; i < count; i++) found.add(contacts[i]);
      if (found.count == MAX_FIELD_CONTACTS) return;
    }
  }
  if (!found.count && deepest.dist < margin) found.add(deepest);  // every contact was dropped, as for a buried geom
}

}  // namespace ne
