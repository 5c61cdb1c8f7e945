// Combines each run of consecutive rows of totals into one, from its first row to its last.
#include "scoring/scores.h"

namespace ne {

struct Arguments {
  const double* rows;  // [rows, width]; see scoring/scores.h
  const Index* edges;  // [runs + 1]: where each run starts. None is empty
  double* totals;      // [runs, width]
  int width;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index first = a.edges[item / a.width];
    const Index end = a.edges[item / a.width + 1];
    const int column = int(item % a.width);
    double total = a.rows[first * a.width + column];
    for (Index row = first + 1; row < end; row++) {
      const double value = a.rows[row * a.width + column];
      total = column < STEPS ? larger(total, value) : total + value;
    }
    a.totals[item] = total;
  }
}

}  // namespace ne

NE_ENTRY_POINT
