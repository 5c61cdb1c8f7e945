// Draws initial states evenly from their ranges, with the numbers that env.reset(seed=seed) would draw.
#include "rollout/pcg64.h"

namespace ne {

struct Arguments {
  const Index* seeds;     // [count], none negative
  const double* ranges;   // [state, 2]: low and high
  float* initial_states;  // [count, state]
  int state;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    Generator generator;
    generator.seed(a.seeds[item]);
    generator.draw_state(a.ranges, a.state, a.initial_states + item * a.state);
  }
}

}  // namespace ne

NE_ENTRY_POINT
