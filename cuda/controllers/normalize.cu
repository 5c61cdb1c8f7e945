// Adds a generation's observations to each island's normalizer, as Normalizer does on the host.
#include "core/warp.h"

namespace ne {

struct Arguments {
  const double* states;  // [islands, 3, inputs]: count, mean, sum of squared distances from the mean
  const float* scaling;  // [islands, 2, inputs]: mean, 1 / deviation
  const double* totals;  // [islands, width], ending in the sums of (x - the scaling's mean) and of its square
  double* new_states;
  float* new_scaling;
  int inputs;
  int width;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index island = item / a.inputs, input = item % a.inputs;
    const Index state = island * 3 * a.inputs + input;
    const Index table = island * 2 * a.inputs + input;
    double count = a.states[state];
    double mean = a.states[state + a.inputs];
    double spread = a.states[state + 2 * a.inputs];

    const double added = a.totals[island * a.width + WORKED_STEPS];
    if (added > 0) {  // Chan, Golub and LeVeque's rule for merging two samples
      const double* moments = a.totals + (island + 1) * a.width - 2 * a.inputs;
      const double sum = moments[input], squares = moments[a.inputs + input];
      const double shift = (a.scaling[table] + sum / added) - mean;
      const double total = count + added;
      spread = spread + larger(squares - sum * sum / added, 0) + shift * shift * (count * added / total);
      mean += shift * (added / total);
      count = total;
    }
    a.new_states[state] = count;
    a.new_states[state + a.inputs] = mean;
    a.new_states[state + 2 * a.inputs] = spread;

    const double variance = spread / larger(count, 1);
    const double rounding = 1e-6 * mean;
    a.new_scaling[table] = float(mean);
    a.new_scaling[table + a.inputs] = variance > rounding * rounding + 1e-24 ? float(1 / root(variance)) : 1.f;
  }
}

}  // namespace ne

NE_ENTRY_POINT
