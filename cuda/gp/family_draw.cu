// Draws each family's members around its center, in mirrored pairs. An item is one tree of one pair.
//
// Each term's weight changes by as much as moves the tree's value by sigma, and the tree's offset takes
// back the term's mean. That is equal noise on standardized features, in a formula over raw ones.
#include "gp/terms.h"

namespace ne {

struct Arguments {
  const Island* islands;
  const Index* keys;            // [islands]
  const int* groups;            // [families]: each one's island
  const float* scaling;         // [islands, 2, inputs]; see Inputs
  const float* states;
  const unsigned char* kinds;   // the centers, [families, trees, capacity]
  const float* values;
  const short* sizes;
  unsigned char* member_kinds;  // [families, family_size, trees, capacity]
  float* member_values;
  short* member_sizes;
  int family_size;
  int trees;
  int capacity;
  int inputs;
  int variables;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index pair = item / a.trees;
    const Index family = 2 * pair / a.family_size;
    const Index slot = a.groups[family];
    const int output = int(item % a.trees);
    const Island island = a.islands[slot];
    const Inputs inputs{a.scaling + slot * 2 * a.inputs, a.states, a.inputs, a.variables};
    const Tree center = tree_at(a.kinds, a.values, a.sizes, family * a.trees + output, a.capacity);
    const Tree plus = tree_at(a.member_kinds, a.member_values, a.member_sizes, 2 * pair * a.trees + output, a.capacity);
    const Tree minus = plus.from(Index(a.trees) * a.capacity);
    Stream random = stream_for(PROBING, a.keys[slot], item - island.first * (a.family_size / 2) * a.trees);

    // Until the end, the two members' values hold the changes and spread_of's results.
    float* changes = plus.values;
    for (int node = 0; node < a.capacity; node++) changes[node] = 0.f;
    const Term offset = offset_of(center);
    float shift = 0.f;  // of the tree's mean
    for (int edge = sum_count(center); edge >= 0; edge--) {
      const Term term = term_at(center, edge);
      if (term.feature == NO_NODE) continue;
      for (int node = term.feature; node < term.feature + center.sizes[term.feature]; node++) {
        if (center.kinds[node] != CONSTANT) continue;
        changes[node] = island.sigma * reach_of(center.values[node], island.constant_range) * random.normal();
      }
      if (term.weight == NO_NODE) continue;
      const Spread feature = spread_of(center, term.feature, inputs, minus.values);
      const float size = offset.weight == NO_NODE ? feature.deviation + abs(feature.mean) : feature.deviation;
      if (size <= 1e-5f * abs(feature.mean) + 1e-20f) continue;  // the feature does not vary
      changes[term.weight] = island.sigma * random.normal() / size;
      shift += term.sign * changes[term.weight] * feature.mean;
    }
    if (offset.weight != NO_NODE) changes[offset.weight] = island.sigma * random.normal() - offset.sign * shift;

    for (int node = 0; node < a.capacity; node++) {
      const float change = changes[node];
      plus.put(node, center.kinds[node], center.values[node] + change, center.sizes[node]);
      minus.put(node, center.kinds[node], center.values[node] - change, center.sizes[node]);
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
