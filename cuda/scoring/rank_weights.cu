// Gives each member the weight of its place in its island's ranking. Ties share their mean weight,
// and if a whole island ties, all of its weights are zero.
#include "scoring/scores.h"

namespace ne {

struct Arguments {
  const double* costs;    // [islands, widest], in rising order
  const Index* rows;      // [islands, widest]: the member in each place
  const Index* sizes;     // [islands]
  const double* running;  // [islands, widest + 1]: the sum of the weights before each place
  double* weights;        // [members]
  Index widest;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index island = item / a.widest;
    const Index place = item % a.widest;
    const Index size = a.sizes[island];
    if (place >= size) continue;
    const Ties ties = ties_of(a.costs + island * a.widest, size, place);
    const double* running = a.running + island * (a.widest + 1);
    const Index sharing = ties.end - ties.first;
    a.weights[a.rows[item]] = sharing == size ? 0 : (running[ties.end] - running[ties.first]) / double(sharing);
  }
}

}  // namespace ne

NE_ENTRY_POINT
