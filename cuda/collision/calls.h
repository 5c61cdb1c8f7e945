// The functions that traced physics calls; neuroevo/physics/collision/library.py has the other side.
//
// How long these searches take differs too much between worlds for SIMD, so they run one lane at a
// time. Each has an array of inputs, of which the first says whether a lane takes part.
#pragma once
#include "collision/plane_mesh.h"
#include "collision/prisms.h"
#include "collision/rays.h"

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
NE_FUNCTION void collide_lanes(const int* assets, const Lane* inputs, ContactRows& results, const Collide& collide) {
  results.clear_through(0);
  for (int lane = 0; lane < LANES; lane++) {
    Inputs own{assets, inputs, lane};
    if (own.number() == 0) continue;
    Contact contacts[MOST];
    results.write(lane, contacts, collide(own, contacts));
  }
}

NE_OUT_OF_LINE void convex_contacts(const int* assets, const Lane* inputs, Lane* values, int rows) {
  ContactRows results{values, rows, 0};
  collide_lanes<MAX_MANIFOLD>(assets, inputs, results, [&](Inputs& own, Contact* contacts) {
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
  collide_lanes<4>(assets, inputs, results, [](Inputs& own, Contact* contacts) {
    const double margin = own.number(), tie = own.number();
    const int tie_winner = own.geom_words()[TIE_WINNER];
    const Frame plane = own.frame();
    Convex mesh;
    own.read(mesh);
    return collide_plane_mesh(plane, mesh, tie_winner, tie, margin, contacts);
  });
}

NE_OUT_OF_LINE void height_field_contacts(const int* assets, const Lane* inputs, Lane* values, int rows) {
  ContactRows results{values, rows, 0};
  collide_lanes<MAX_FIELD_CONTACTS>(assets, inputs, results, [&](Inputs& own, Contact* contacts) {
    const HeightField field{assets + own.geom_words()[SHAPE_ADDRESS]};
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
