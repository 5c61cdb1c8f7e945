// The functions that traced physics calls; neuroevo/physics/collision/library.py has the other side.
//
// How long these searches take differs too much between worlds for SIMD, so most run one lane at a
// time. Each has an array of inputs, of which the first says whether a lane takes part.
#pragma once
#include "collision/plane_mesh.h"
#include "collision/rays.h"
#include "collision/sphere_field.h"

namespace ne {

// The assets start with these words for each geom; see neuroevo/physics/collision/assets.py.
enum GeomWord { SHAPE_ADDRESS, TIE_WINNER, TRIANGLES_ADDRESS, GEOM_WORDS };

// One lane's inputs, in order.
struct Inputs {
  const int* assets;
  const Lane* next;
  int lane;

  NE_FUNCTION float number() { return get(*next++, lane); }
  NE_FUNCTION Vec vec() { return {number(), number(), number()}; }
  NE_FUNCTION Frame frame() { return {vec(), vec(), vec(), vec()}; }
  NE_FUNCTION const int* geom_words() { return assets + int(number()) * GEOM_WORDS; }

  NE_FUNCTION void read(Convex& geom) {
    geom.type = GeomType(int(number()));
    const int* words = geom_words();
    geom.hull.words = geom.type == MESH ? assets + words[SHAPE_ADDRESS] : nullptr;
    geom.frame = frame();
    geom.size = vec();
  }
};

// Every lane's contacts, as [7, rows]: dist, position and normal. A lane's last is followed by a dist of FAR.
struct ContactRows {
  Lane* values;
  int rows, cleared;

  NE_FUNCTION void clear_through(int last) {
    for (; cleared <= min(last, rows - 1); cleared++) {
      NE_UNROLL for (int i = 0; i < 7; i++) values[i * rows + cleared] = splat<Lane>(i == 0 ? float(FAR) : i == 6 ? 1.f : 0.f);
    }
  }

  NE_FUNCTION LaneContact load(int row) const {
    const auto at = [&](int part) { return values[part * rows + row]; };
    return {at(0), {at(1), at(2), at(3)}, {at(4), at(5), at(6)}};
  }

  NE_FUNCTION void store(int row, Mask lanes, const LaneContact& contact) {
    const auto [dist, position, normal] = contact;
    const Lane parts[] = {dist, position.x, position.y, position.z, normal.x, normal.y, normal.z};
    NE_UNROLL for (int i = 0; i < 7; i++) values[i * rows + row] = select(lanes, parts[i], values[i * rows + row]);
  }

  // As `DistinctContacts::add`, in some lanes at once.
  NE_FUNCTION void add_distinct(Mask lanes, const LaneContact& contact, Lane same_place) {
    for (int row = 0; row < rows && any(lanes); row++) {
      clear_through(row + 1);
      const LaneContact held = load(row);
      const LaneVec apart = held.position - contact.position;
      const Mask coincides = (dot(apart, apart) < same_place * same_place) & (dot(held.normal, contact.normal) > SIMILAR_NORMAL);
      const Mask belongs = lanes & (coincides | (held.dist == float(FAR)));
      store(row, belongs & (contact.dist < held.dist), contact);
      lanes &= !belongs;
    }
  }

  NE_FUNCTION void write(int lane, const Contact* contacts, int count) {
    clear_through(count);
    for (int row = 0; row < count; row++) {
      set(values[row], lane, float(contacts[row].dist));
      NE_UNROLL for (int axis = 0; axis < 3; axis++) {
        set(values[(1 + axis) * rows + row], lane, float(contacts[row].position[axis]));
        set(values[(4 + axis) * rows + row], lane, float(contacts[row].normal[axis]));
      }
    }
  }
};

// Calls `collide(inputs, contacts)` in each lane that takes part. It returns the number of contacts.
template <int MOST, class Collide>
NE_FUNCTION void collide_lanes(const int* assets, const Lane* inputs, Mask lanes, ContactRows& results, const Collide& collide) {
  results.clear_through(0);
  for (int lane = 0; lane < LANES; lane++) {
    if (!get(lanes, lane)) continue;
    Inputs own{assets, inputs + 1, lane};
    Contact contacts[MOST];
    results.write(lane, contacts, collide(own, contacts));
  }
}

NE_OUT_OF_LINE void convex_contacts(const int* assets, const Lane* inputs, Lane* values, int rows) {
  ContactRows results{values, rows, 0};
  collide_lanes<MAX_MANIFOLD>(assets, inputs, inputs[0] != 0, results, [&](Inputs& own, Contact* contacts) {
    const double margin = own.number();
    Convex first, second;
    own.read(first);
    own.read(second);
    Simplex simplex;
    Contact closest;
    if (!closest_contact(first, second, first.frame.origin - second.frame.origin, margin, simplex, closest)) return 0;
    const int count = rows > 1 ? manifold(first, second, simplex, closest.normal, margin, contacts) : 0;
    if (!count) contacts[0] = closest;
    return max(count, 1);
  });
}

NE_OUT_OF_LINE void plane_mesh_contacts(const int* assets, const Lane* inputs, Lane* values, int rows) {
  ContactRows results{values, rows, 0};
  collide_lanes<4>(assets, inputs, inputs[0] != 0, results, [](Inputs& own, Contact* contacts) {
    const double margin = own.number(), tie = own.number();
    const int tie_winner = own.geom_words()[TIE_WINNER];
    const Frame plane = own.frame();
    Convex mesh;
    own.read(mesh);
    return collide_plane_mesh(plane, mesh, tie_winner, tie, margin, contacts);
  });
}

// Its contacts' positions are relative to the geom's center.
NE_OUT_OF_LINE void height_field_contacts(const int* assets, const Lane* inputs, Lane* values, int rows) {
  enum { FIELD = 1, MARGIN = 8, TYPE = 11, CENTER = 13, RADIUS = 25 };  // among the inputs
  const HeightField field{assets + assets[int(get(inputs[FIELD], 0)) * GEOM_WORDS + SHAPE_ADDRESS]};
  ContactRows results{values, rows, 0};
  results.clear_through(0);
  Mask lanes = inputs[0] != 0;
  if (int(get(inputs[TYPE], 0)) == SPHERE) {
    SphereOnField sphere{field, {inputs[CENTER], inputs[CENTER + 1], inputs[CENTER + 2]}, inputs[RADIUS], inputs[MARGIN], lanes};
    sphere.collide([&](Mask touching, const LaneContact& contact) { results.add_distinct(touching, contact, SAME_PLACE * sphere.radius); });
    lanes = sphere.left_out;
    if (!any(lanes)) return;
    for (int row = 0; row < results.cleared; row++) values[row] = select(lanes, float(FAR), values[row]);
  }
  collide_lanes<MAX_FIELD_CONTACTS>(assets, inputs + FIELD, lanes, results, [&](Inputs& own, Contact* contacts) {
    const Vec least = own.vec(), greatest = own.vec();  // of the geom's bounding box, with the margin
    const GridPoint low{field.cell(least.x, 0), field.cell(least.y, 1)}, high{field.cell(greatest.x, 0), field.cell(greatest.y, 1)};
    const bool is_over = max(least.x, -greatest.x) < field.half_size(0) && max(least.y, -greatest.y) < field.half_size(1);
    if (!(is_over && least.z < field.ceiling(low, high) && greatest.z > -field.base())) return 0;

    const double margin = own.number();
    const bool has_multiccd = own.number() != 0;
    DistinctContacts found{contacts, SAME_PLACE * own.number(), 0};
    Convex geom;
    own.read(geom);
    collide_prisms(field, low, high, least.z + margin, geom, margin, has_multiccd, found);
    for (int i = 0; i < found.count; i++) contacts[i].position = contacts[i].position - geom.frame.origin;
    return found.count;
  });
}

NE_OUT_OF_LINE void ray_distance(const int* assets, const Lane* inputs, Lane* distance, int) {
  *distance = splat<Lane>(float(FAR));
  for (int lane = 0; lane < LANES; lane++) {
    Inputs own{assets, inputs, lane};
    if (own.number() == 0) continue;
    const bool is_mesh = int(own.number()) == MESH;
    const int* words = own.geom_words();
    const Ray ray{own.vec(), own.vec()};
    set(*distance, lane, float(is_mesh ? ray_to_mesh(assets + words[TRIANGLES_ADDRESS], ray) : ray_to_height_field({assets + words[SHAPE_ADDRESS]}, ray)));
  }
}

}  // namespace ne
