// Samples an action from one network that all worlds share. The specialization includes controllers/network.h.
//
// For a Box, the outputs are the mean of a Gaussian. Otherwise they are the logits of one or more choices:
// NE_CHOICES lists how many each has, and a sample is one-hot in each.
#pragma once
#include "core/random.h"
#include "rollout/segment.h"

namespace ne {

// Fills `sample` and returns its log-probability, without the Gaussian's constant.
// `draw(pair, a, b)` gives two uniform numbers, which are the same for the same world, step and pair.
template <class V, class Draw>
NE_FUNCTION V sample_from(const V* outputs, const float* log_std, Draw draw, V* sample) {
  V log_probability{};
  if constexpr (IS_GAUSSIAN) {
    NE_ROLLED for (int first = 0; first < OUTPUTS; first += 2) {
      V noise[2];
      draw(first / 2, noise[0], noise[1]);
      make_normal(noise[0], noise[1]);
      for (int i = first; i < first + 2 && i < OUTPUTS; i++) {
        sample[i] = fma(noise[i - first], exp(log_std[i]), outputs[i]);
        log_probability -= fma(0.5f * noise[i - first], noise[i - first], log_std[i]);
      }
    }
  } else {
    constexpr int COUNTS[] = {NE_CHOICES};
    int pair = 0;
    for (const int count : COUNTS) {
      const V log_total = log_sum_exp(outputs, count);
      V left, unused, found{};  // the probability that is left to pass, and 1 once it has been
      draw(pair++, left, unused);
      for (int i = 0; i < count; i++) {
        left -= exp(max(outputs[i] - log_total, -80.f));
        sample[i] = (i == count - 1 ? splat<V>(1.f) : select(left < 0.f, 1.f, 0.f)) - found;
        found += sample[i];
        log_probability = fma(sample[i], outputs[i] - log_total, log_probability);
      }
      outputs += count, sample += count;
    }
  }
  return log_probability;
}

// The first layer's inputs, each computed anew whenever it is read.
template <class Observation>
struct Standardized {
  const float* scaling;  // [2, INPUTS]: the mean, and 1 / std
  Observation observation;

  NE_FUNCTION Lane operator[](int i) const {
    return clip((observation[i] - scaling[i]) * scaling[INPUTS + i], -NE_INPUT_CLIP, NE_INPUT_CLIP);
  }
};

// `a` has the policy and the key. Returns the log-probability, which is NaN if the network diverged.
template <class Arguments, class Observation>
NE_FUNCTION Lane explore(const Arguments& a, Observation observation, IntLane world, int step, Lane* sample) {
  const Parameters<const float*, const float*> weights{a.genome, a.genome};
  const Standardized<Observation> inputs{a.scaling, observation};
  Lane outputs[OUTPUTS], *no_memory = nullptr;
  if constexpr (STREAMS_INPUTS) {
    layers<0, NE_WIDTHS>(weights, inputs, no_memory, outputs);
  } else {
    Lane copy[INPUTS];
    for (int i = 0; i < INPUTS; i++) copy[i] = inputs[i];
    layers<0, NE_WIDTHS>(weights, copy, no_memory, outputs);
  }
  const auto draw = [&](int pair, Lane& first, Lane& second) __attribute__((always_inline)) {
    BitLane one = (BitLane)world, other = BitLane{} + unsigned(step * OUTPUTS + pair);
    threefry(a.key, one, other);
    first = unit_interval<IntLane>(one);
    second = unit_interval<IntLane>(other);
  };
  Lane log_probability = sample_from(outputs, a.log_std, draw, sample);
  for (int i = 0; i < OUTPUTS; i++) log_probability = taint(log_probability, outputs[i]);
  return log_probability;
}

}  // namespace ne
