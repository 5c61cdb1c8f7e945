// Lays out the members' costs with one row for each island, so that one sort ranks every island.
// A cost is a negated fitness. Padding is NaN, which sorts after the failed members' infinity.
#include "scoring/scores.h"

namespace ne {

struct Arguments {
  const double* fitness;  // [members]
  const Index* rows;      // [islands, widest]: which member, or -1 for padding
  const Index* partners;  // like `rows`, or null: a second member, if the fitter of a pair counts
  double* costs;          // [islands, widest]
  double sign;            // -1 ranks the highest first, and 1 the lowest
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    double cost = from_bits(0x7fc00000);
    if (a.rows[item] >= 0) {
      double fitness = a.fitness[a.rows[item]];
      if (a.partners) fitness = larger(fitness, a.fitness[a.partners[item]]);
      cost = a.sign * fitness + 0.;  // a radix sort would put -0 before 0
    }
    a.costs[item] = cost;
  }
}

}  // namespace ne

NE_ENTRY_POINT
