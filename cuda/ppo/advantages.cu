// Generalized advantage estimation (Schulman et al., 2016), a world to an item.
// An episode that a time limit cut is followed by an idle row, so its last value is bootstrapped.
#include "rollout/segment.h"

namespace ne {

struct Arguments {
  const float* rewards;         // [steps, worlds]
  const unsigned char* events;  // [steps, worlds]
  const float* values;          // [steps + 1, worlds]
  float* advantages;            // [steps, worlds]; 0 in an idle row
  int worlds;
  int steps;
  float gamma;
  float gae_lambda;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index world; work.next(world);) {
    float advantage = 0;
    for (int step = a.steps - 1; step >= 0; step--) {
      const Index row = Index(step) * a.worlds + world;
      const float future = a.events[row] == STEPPED ? fma(a.gae_lambda, advantage, a.values[row + a.worlds]) : 0.f;
      advantage = a.events[row] == IDLED ? 0.f : fma(a.gamma, future, a.rewards[row]) - a.values[row];
      a.advantages[row] = advantage;
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
