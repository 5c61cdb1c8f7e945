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

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (bool more = true; more;) {
    IntLane worlds{};
    Lane observation[INPUTS] = {}, sample[OUTPUTS];
    int count = 0;
    for (Index world; count < LANES && (more = work.next(world)); count++) {
      set(worlds, count, int(world));
      for (int i = 0; i < INPUTS; i++) set(observation[i], count, a.observations[world * a.observed + i]);
    }
    if (!count) return;
    const Lane log_probability = explore(a, observation, worlds, a.step, sample);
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
