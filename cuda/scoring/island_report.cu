// The few numbers of a generation that the host reads: each island's totals without its moments,
// the mean deviation of its search, and the length of the step that its center has just taken.
#include "core/warp.h"

namespace ne {

struct Arguments {
  const double* totals;     // [islands, width]; see scoring/scores.h
  const float* deviations;  // [islands, deviation_count]
  const float* before;      // the centers, [islands, genes]
  const float* after;
  double* reports;          // [islands, kept + 2]
  Index deviation_count;    // 0 for a search that has none
  Index genes;              // likewise
  int width;
  int kept;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Warp warp(item);
    double* report = a.reports + warp.index * (a.kept + 2);
    warp.each(a.kept, [&](Index column) { report[column] = a.totals[warp.index * a.width + column]; });

    const double deviations = warp.sum(a.deviation_count, [&](Index i) {
      return double(a.deviations[warp.index * a.deviation_count + i]);
    });
    const double squares = warp.sum(a.genes, [&](Index i) {
      const double change = double(a.after[warp.index * a.genes + i]) - a.before[warp.index * a.genes + i];
      return change * change;
    });
    if (warp.rank == 0) {
      report[a.kept] = a.deviation_count ? deviations / double(a.deviation_count) : failure();
      report[a.kept + 1] = a.genes ? root(squares) : failure();
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
