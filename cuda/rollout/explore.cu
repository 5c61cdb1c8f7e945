// Samples one step's actions, for simulators that step outside our kernels. See rollout/exploration.h.
#include "rollout/exploration.h"

namespace ne {

struct Arguments {
  const float* genome;        // [GENES]
  const float* log_std;       // [OUTPUTS]
  const float* scaling;       // [2, INPUTS]
  const float* bounds;        // [4, OUTPUTS]
  const float* observations;  // [worlds, observed]
  float* samples;             // [worlds, OUTPUTS]
  float* log_probabilities;   // [worlds]; NaN where the network diverged
  float* actions;             // [worlds, OUTPUTS]: the samples, scaled and clipped, and always finite
  Index key;
  int observed;
  int step;
};

// Samples for the first `count` lanes. A single lane reads its observation in place.
NE_FUNCTION Lane explore_rows(const Arguments& a, IntLane worlds, int count, Lane* sample) {
#if NE_LANES == 1
  const float* observation = a.observations + Index(worlds) * a.observed;
#else
  Lane observation[INPUTS] = {};
  for (int lane = 0; lane < count; lane++) {
    const float* row = a.observations + Index(get(worlds, lane)) * a.observed;
    for (int i = 0; i < INPUTS; i++) set(observation[i], lane, row[i]);
  }
#endif
  return explore(a, observation, worlds, a.step, sample);
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (bool more = true; more;) {
    IntLane worlds{};
    int count = 0;
    for (Index world; count < LANES && (more = work.next(world)); count++) set(worlds, count, int(world));
    if (!count) return;
    Lane sample[OUTPUTS];
    const Lane log_probability = explore_rows(a, worlds, count, sample);
    for (int lane = 0; lane < count; lane++) {
      const Index world = get(worlds, lane);
      const float result = a.log_probabilities[world] = get(log_probability, lane);
      for (int i = 0; i < OUTPUTS; i++) {
        a.samples[world * OUTPUTS + i] = get(sample[i], lane);
        a.actions[world * OUTPUTS + i] = to_action(result == result ? get(sample[i], lane) : 0.f, a.bounds, i);
      }
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
