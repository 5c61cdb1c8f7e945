// The gradient of PPO's loss on a minibatch, in fixed chunks of rows that the CPU's threads share out.
// An item is one network on one chunk. The caller adds the chunks in order, so threads change nothing.
#include "ppo/loss.h"
#include "ppo/mlp.h"

namespace ne {

struct Arguments {
  const float* parameters;         // the actor's weights, the critic's, then log_std
  const float* log_std;            // [OUTPUTS]
  const float* mean_limits;        // [OUTPUTS]
  const Index* rows;               // [size]: the minibatch
  const float* features;           // [all rows, FEATURES]
  const float* samples;            // [all rows, OUTPUTS]
  const float* log_probabilities;  // [all rows], and so are the next three
  const float* advantages;
  const float* targets;
  const unsigned char* events;
  float* gradients;                // [chunks, the weights + SUMS]
  float* workspace;                // [2 x chunks, workspace_size]
  Index workspace_size;
  Index size;
  int chunk;                       // rows, a multiple of BLOCK
  float clip_range;
  float entropy_coef;
};

template <class Net, class Loss>
NE_FUNCTION void accumulate(const Arguments& a, Index chunk, const float* weights, float* gradient, float* x, int width, Loss loss) {
  float* transposed = x + Net::VALUES;
  Net::transpose(weights, transposed);
  const Index first = chunk * a.chunk, end = first + a.chunk < a.size ? first + a.chunk : a.size;
  NE_ROLLED for (Index block = first; block < end; block += BLOCK) {
    const auto row_of = [&](int m) { return a.rows[block + m < end ? block + m : block]; };
    for (int m = 0; m < BLOCK; m++) gather<Net>(a.features, row_of(m), x, m);
    float* outputs = Net::forward(weights, x);
    NE_ROLLED for (int m = 0; m < BLOCK; m++) {
      prefetch<Net>(a.features, row_of(BLOCK + m));
      const bool counts = block + m < end && a.events[row_of(m)] != IDLED;
      loss(row_of(m), counts ? 1.f / a.size : 0.f, outputs + m * width);
    }
    Net::backward(transposed, x, gradient, block > first);
  }
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  float inverse_std[OUTPUTS], *x = nullptr;
  for (int i = 0; i < OUTPUTS; i++) inverse_std[i] = exp(-a.log_std[i]);
  for (Index item; work.next(item);) {
    if (!x) x = a.workspace + item * a.workspace_size;  // a thread keeps its first item's, which is in its cache
    const Index chunk = item / 2;
    float* gradient = a.gradients + chunk * (Actor::WEIGHTS + Critic::WEIGHTS + SUMS);
    float sums[SUMS] = {};
    if (item % 2 == 0) {
      accumulate<Actor>(a, chunk, a.parameters, gradient, x, PADDED_OUTPUTS, [&](Index row, float weight, float* outputs) {
        policy_loss(a, row, weight, inverse_std, outputs, sums);
      });
    } else {
      accumulate<Critic>(a, chunk, a.parameters + Actor::WEIGHTS, gradient + Actor::WEIGHTS, x, 16, [&](Index row, float weight, float* value) {
        value_loss(a, row, weight, value, sums);
      });
    }
    for (int i = 0; i < SUMS; i++) {
      if ((i >= VALUE_LOSS) == item % 2) gradient[Actor::WEIGHTS + Critic::WEIGHTS + i] = sums[i];
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
