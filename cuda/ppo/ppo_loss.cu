// The gradient of PPO's loss by the networks' outputs, a row to a thread. On a GPU, cuBLAS does the rest.
#include "ppo/loss.h"

namespace ne {

struct Arguments {
  const float* log_std;            // [OUTPUTS]
  const float* mean_limits;        // [OUTPUTS]
  const Index* rows;               // [size]: the minibatch
  const float* samples;            // [all rows, OUTPUTS]
  const float* log_probabilities;  // [all rows], and so are the next three
  const float* advantages;
  const float* targets;
  const unsigned char* events;
  float* outputs;                  // [size, PADDED_OUTPUTS], replaced by their gradient
  float* values;                   // [size, 16], likewise
  float* sums;                     // [size, SUMS]
  Index size;
  float clip_range;
  float entropy_coef;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  float inverse_std[OUTPUTS];
  for (int i = 0; i < OUTPUTS; i++) inverse_std[i] = exp(-a.log_std[i]);
  for (Index item; work.next(item);) {
    const Index row = a.rows[item];
    const float weight = a.events[row] == IDLED ? 0.f : 1.f / a.size;
    float sums[SUMS] = {};
    policy_loss(a, row, weight, inverse_std, a.outputs + item * PADDED_OUTPUTS, sums);
    value_loss(a, row, weight, a.values + item * 16, sums);
    for (int i = 0; i < SUMS; i++) a.sums[item * SUMS + i] = sums[i];
  }
}

}  // namespace ne

NE_ENTRY_POINT
