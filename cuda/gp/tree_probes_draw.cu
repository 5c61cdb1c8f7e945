// Writes the next probes over the children in their places, but not over elites. A warp has one node.
//
// While most probes still have the champion's shape, a constant's center is the weighted mean of the
// better ones' values. The probes lie around that in mirrored pairs, and the last is the center itself.
#include "gp/tuning.h"

namespace ne {

struct Arguments {
  const Island* islands;
  const Index* keys;                // [islands]
  const double* counted;            // [members]; see gp/tree_probes_score.cu
  const double* utilities;          // [members]: the probes', by their ranks on `counted`
  const float* values;              // [members, member_nodes]: of the members that were scored
  const unsigned char* best_kinds;  // [islands, candidates, member_nodes], the champion first
  const float* best_values;
  const short* best_sizes;
  const double* parent_fitness;     // [members]; see selection/select_parents.cu
  unsigned char* child_kinds;       // [members, member_nodes]
  float* child_values;
  short* child_sizes;
  int candidates;
  int member_nodes;
};

// `fallback` is the champion's value of this constant.
NE_FUNCTION float center_of(const Arguments& a, const Island& island, const Warp& warp, int node, float fallback) {
  const auto counts = [&](Index probe) { return double(is_finite(a.counted[island.first_probe + probe])); };
  const auto weight = [&](Index probe) { return counts(probe) * larger(a.utilities[island.first_probe + probe], 0); };
  const double total = warp.sum(island.probes, weight);
  if (2 * warp.sum(island.probes, counts) <= double(island.probes) || total == 0) return fallback;
  const float* values = a.values + island.first_probe * a.member_nodes + node;
  return float(warp.sum(island.probes, [&](Index probe) { return weight(probe) * values[probe * a.member_nodes]; }) / total);
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Warp warp(item);
    const Index slot = warp.index / a.member_nodes;
    const int node = int(warp.index % a.member_nodes);
    const Island island = a.islands[slot];
    const Tree champion = tree_at(a.best_kinds, a.best_values, a.best_sizes, slot * a.candidates, a.member_nodes);
    const bool is_constant = champion.kinds[node] == CONSTANT;
    const float center = is_constant ? center_of(a, island, warp, node, champion.values[node]) : champion.values[node];

    warp.each(island.probes, [&](Index probe) {
      const Index child = island.first_probe + probe;
      const Index pairs = island.probes / 2;
      if (a.parent_fitness[child] == -failure()) return;
      float value = center;
      if (is_constant && probe + 1 < island.probes) {
        Stream random = stream_for(PROBING, a.keys[slot], probe % pairs);
        const float scale = island.constant_sigma * exp(-2.30258509f * random.uniform());  // down to a tenth
        random.drawn += 2 * node;
        const float step = scale * reach_of(center, island.constant_range) * random.normal();
        value += probe < pairs ? step : -step;
      }
      const Tree tree = tree_at(a.child_kinds, a.child_values, a.child_sizes, child, a.member_nodes);
      tree.put(node, champion.kinds[node], is_constant ? round_constant(value) : value, champion.sizes[node]);
    });
  }
}

}  // namespace ne

NE_ENTRY_POINT
