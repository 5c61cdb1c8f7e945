// The weights of Augmented Random Search: the returns of the best pairs, in their own deviations.
// They are line 7 of Algorithm 2 in Mania, Guy and Recht (2018).
#include "core/warp.h"

namespace ne {

struct Island {
  Index first;  // of its members. The mirror image of member i is member i + pairs
  Index pairs;
  Index top;    // pairs that make the step
};

struct Arguments {
  const Island* islands;
  const double* fitness;  // [members]
  const Index* rows;      // [islands, widest]: the first member of each pair, from the best pair down
  double* weights;        // [members]
  Index widest;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Warp warp(item);
    const Island island = a.islands[warp.index];
    const Index* rows = a.rows + warp.index * a.widest;
    const double* fitness = a.fitness + island.first;
    const Index members = 2 * island.pairs;
    const Index counted = 2 * island.top;

    // A member that failed counts as a little below the worst.
    const double best = warp.largest(members, [&](Index i) { return fitness[i]; });
    const double worst = -warp.largest(members, [&](Index i) { return is_finite(fitness[i]) ? -fitness[i] : failure(); });
    const double below_worst = is_finite(best) ? worst - (best - worst + 1) / double(members) : 0;
    const auto member = [&](Index i) { return rows[i / 2] + i % 2 * island.pairs; };
    const auto value = [&](Index i) { return is_finite(a.fitness[member(i)]) ? a.fitness[member(i)] : below_worst; };

    const double mean = warp.sum(counted, value) / double(counted);
    const double squares = warp.sum(counted, [&](Index i) { return (value(i) - mean) * (value(i) - mean); });
    const double scale = double(island.top) * larger(root(squares / double(counted)), 1e-30);
    warp.each(members, [&](Index i) { a.weights[member(i)] = i < counted ? (value(i) - mean) / scale : 0; });
  }
}

}  // namespace ne

NE_ENTRY_POINT
