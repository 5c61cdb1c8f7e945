// Turns each member's episodes into its fitness and its row of totals; see scoring/scores.h.
// A member works if all of its episodes do. One that fails counts only its steps and statistics.
#include "scoring/scores.h"

namespace ne {

struct Arguments {
  const double* returns;          // [members, episodes]
  const int* lengths;             // [members, episodes]
  const double* bonuses;          // [members, episodes]: the survival bonuses
  const double* moments;          // [members, episodes, moment_count]
  const double* statistics;       // [statistic_count, members]
  const int* groups;              // [members]
  const double* survival_scales;  // [groups]
  double* fitness;                // [members]
  double* totals;                 // [members, COLUMNS + statistic_count + moment_count]
  Index members;
  int episodes;
  int statistic_count;
  int moment_count;
  int parts;                      // items for each member; part p has the moments p, p + parts, ...
};

NE_FUNCTION void summarize(const Arguments& a, Index member, double mean_return, double* totals) {
  double bonus = 0, steps = 0;
  for (Index world = member * a.episodes; world < (member + 1) * a.episodes; world++) {
    bonus += a.bonuses[world];
    steps += a.lengths[world];
  }
  const bool worked = is_finite(mean_return);
  const double fitness = mean_return - (1 - a.survival_scales[a.groups[member]]) * (bonus / a.episodes);
  a.fitness[member] = is_finite(fitness) ? fitness : failure();
  totals[HIGHEST] = worked ? mean_return : failure();
  totals[NEGATED_LOWEST] = worked ? -mean_return : failure();
  totals[PAID] = worked && bonus != 0;
  totals[STEPS] = steps;
  totals[WORKED] = worked;
  totals[WORKED_STEPS] = worked ? steps : 0;
  totals[RETURNS] = worked ? mean_return : 0;
  totals[SQUARES] = worked ? mean_return * mean_return : 0;
  for (int i = 0; i < a.statistic_count; i++) totals[COLUMNS + i] = a.statistics[i * a.members + member];
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index member = item / a.parts;
    const Index first = member * a.episodes;
    const Index end = first + a.episodes;
    const int part = int(item % a.parts);
    double* totals = a.totals + member * (COLUMNS + a.statistic_count + a.moment_count);
    double total_return = 0;
    for (Index world = first; world < end; world++) total_return += a.returns[world];
    if (part == 0) summarize(a, member, total_return / a.episodes, totals);

    for (int i = part; i < a.moment_count; i += a.parts) {
      double sum = 0;
      for (Index world = first; world < end; world++) sum += a.moments[world * a.moment_count + i];
      totals[COLUMNS + a.statistic_count + i] = is_finite(total_return) ? sum : 0;
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
