// The running sum of how far each member is above its island's worst. A member that failed has no
// share. If no member is above the worst, those that did not fail share evenly, or else all do.
#include "scoring/scores.h"

namespace ne {

struct Arguments {
  const double* costs;  // [islands, widest], in rising order, and padded with NaN
  double* wheels;       // [islands, widest]
  Index widest;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index island; work.next(island);) {
    const double* costs = a.costs + island * a.widest;
    Index worked = 0;
    while (worked < a.widest && is_finite(costs[worked])) worked++;
    const double worst = worked ? costs[worked - 1] : 0;
    double total = 0;
    for (Index place = 0; place < a.widest; place++) {
      if (place < worked) total += costs[0] < worst ? worst - costs[place] : 1;
      if (!worked) total += 1;
      a.wheels[island * a.widest + place] = total;
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
