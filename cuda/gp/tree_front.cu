// Copies out each island's candidates: its champion, then the fittest member within each of some
// sizes, from its smallest member's to its fittest's, spaced evenly in their logarithm.
#include "gp/grammar.h"
#include "core/warp.h"

namespace ne {

struct Arguments {
  const Index* edges;          // [islands + 1]: where each island's members start
  const Index* ranked;         // [islands, widest]: its members, the champion first
  const double* fitness;       // [members], with no penalty for size
  const double* nodes;         // [members]
  const unsigned char* kinds;  // [members, member_nodes]
  const float* values;
  const short* sizes;
  unsigned char* best_kinds;   // [islands, candidates, member_nodes]
  float* best_values;
  short* best_sizes;
  Index widest;
  int candidates;
  int member_nodes;
};

// Of the fittest members with at most `limit` nodes, the first of the smallest.
NE_FUNCTION Index fittest_within(const Warp& warp, const double* fitness, const double* nodes, Index count, double limit) {
  const double best = warp.largest(count, [&](Index i) { return nodes[i] <= limit ? fitness[i] : failure(); });
  // The size and the place are packed into one number, so that one reduction compares both.
  const double negated = warp.largest(count, [&](Index i) {
    return nodes[i] <= limit && fitness[i] == best ? -(nodes[i] * double(count) + double(i)) : failure();
  });
  return Index(-negated) % count;
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Warp warp(item);
    const Index island = warp.index / a.candidates;
    const Index first = a.edges[island];
    const Index count = a.edges[island + 1] - first;
    const int place = int(warp.index % a.candidates);
    Index member = a.ranked[island * a.widest];
    if (place > 0) {
      const double* fitness = a.fitness + first;
      const double* nodes = a.nodes + first;
      const float smallest = float(-warp.largest(count, [&](Index i) { return -nodes[i]; }));
      const float largest = float(nodes[fittest_within(warp, fitness, nodes, count, -failure())]);
      const float limit = smallest * exp(float(place) / float(a.candidates - 1) * log(largest / smallest)) + 0.5f;
      member = first + fittest_within(warp, fitness, nodes, count, limit);
    }
    const Tree source = tree_at(a.kinds, a.values, a.sizes, member, a.member_nodes);
    const Tree copy = tree_at(a.best_kinds, a.best_values, a.best_sizes, warp.index, a.member_nodes);
    warp.each(a.member_nodes, [&](Index node) { copy.copy(int(node), source, int(node), 1); });
  }
}

}  // namespace ne

NE_ENTRY_POINT
