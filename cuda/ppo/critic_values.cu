// The critic's output for every row, on the CPU. An item is a chunk of rows.
#include "ppo/mlp.h"

namespace ne {

struct Arguments {
  const float* parameters;  // the actor's weights, then the critic's
  const float* features;    // [size, FEATURES]
  float* values;            // [size]
  float* workspace;         // [items, workspace_size]
  Index workspace_size;
  Index size;
  int chunk;                // rows, a multiple of BLOCK
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  float* x = nullptr;
  for (Index item; work.next(item);) {
    if (!x) x = a.workspace + item * a.workspace_size;
    NE_ROLLED for (Index first = item * a.chunk; first < (item + 1) * a.chunk && first < a.size; first += BLOCK) {
      for (int m = 0; m < BLOCK; m++) gather<Critic>(a.features, first + m < a.size ? first + m : first, x, m);
      const float* outputs = Critic::forward(a.parameters + Actor::WEIGHTS, x);
      for (int m = 0; m < BLOCK && first + m < a.size; m++) a.values[first + m] = outputs[16 * m];
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
