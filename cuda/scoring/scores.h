// What the kernels that score and rank members share.
#pragma once
#include "core/lanes.h"

namespace ne {

// The fitness of a member that failed: minus infinity.
NE_FUNCTION double failure() { return -double(from_bits(0x7f800000)); }
NE_FUNCTION bool is_finite(double x) { return x - x == 0; }
NE_FUNCTION double larger(double a, double b) { return b > a ? b : a; }

// A row of totals, for a member, a chunk of members or an island. Rows combine by the larger value
// before STEPS, and by their sum from there. The statistics and then the moments follow COLUMNS.
// neuroevo/kernels/status.py has the same numbers.
enum Total { HIGHEST, NEGATED_LOWEST, PAID, STEPS, WORKED, WORKED_STEPS, RETURNS, SQUARES, COLUMNS };

// The places [first, end) of the members that tie with one another in a ranking.
struct Ties {
  Index first, end;
};

// `costs` are an island's, in rising order.
NE_FUNCTION Ties ties_of(const double* costs, Index count, Index place) {
  const double cost = costs[place];
  Ties ties{place, place + 1};
  if (place > 0 && costs[place - 1] == cost) {
    for (Index low = 0; low < ties.first;) {
      const Index middle = (low + ties.first) / 2;
      if (costs[middle] < cost) low = middle + 1;
      else ties.first = middle;
    }
  }
  if (place + 1 < count && costs[place + 1] == cost) {
    for (Index high = count; ties.end < high;) {
      const Index middle = (ties.end + high) / 2;
      if (costs[middle] > cost) high = middle;
      else ties.end = middle + 1;
    }
  }
  return ties;
}

}  // namespace ne
