// PPO's loss for one row (Schulman et al., 2017). Each function replaces a network's outputs by the
// loss's gradient, and adds to a row of sums: the gradient of log_std, and then the statistics.
#pragma once
#include "rollout/segment.h"

namespace ne {

constexpr int OUTPUTS = NE_OUTPUTS, PADDED_OUTPUTS = (OUTPUTS + 15) / 16 * 16;
// neuroevo/algorithms/ppo/update.py has the same. The critic's has 16 floats to itself.
enum Statistic { POLICY_LOSS = PADDED_OUTPUTS, KL, CLIP_FRACTION, ENTROPY, VALUE_LOSS = PADDED_OUTPUTS + 16, SUMS = VALUE_LOSS + 16 };

// A mean beyond its action's range gets no gradient from the return, so this pulls it back.
constexpr float BOUND_COEFFICIENT = 1e-3f;

// Returns the clipped objective's derivative by the log-probability.
template <class Arguments>
NE_FUNCTION float clipped_objective(const Arguments& a, Index row, float log_probability, float weight, float* sums) {
  const float change = clip(log_probability - a.log_probabilities[row], -80.f, 5.f);
  const float ratio = exp(change), advantage = a.advantages[row];
  const float plain = ratio * advantage, clipped = clip(ratio, 1 - a.clip_range, 1 + a.clip_range) * advantage;
  sums[POLICY_LOSS] -= weight * min(plain, clipped);
  sums[KL] += weight * (ratio - 1 - change);
  sums[CLIP_FRACTION] += select(abs(ratio - 1) > a.clip_range, weight, 0.f);
  return select(plain <= clipped, -weight * plain, 0.f);
}

template <class Arguments>
NE_FUNCTION void gaussian_loss(const Arguments& a, Index row, float weight, const float* inverse_std, float* means, float* sums) {
  float noise[OUTPUTS], squares = 0, log_stds = 0;
  for (int i = 0; i < OUTPUTS; i++) {
    noise[i] = (a.samples[row * OUTPUTS + i] - means[i]) * inverse_std[i];
    squares = fma(noise[i], noise[i], squares);
    log_stds += a.log_std[i];
  }
  const float slope = clipped_objective(a, row, -0.5f * squares - log_stds, weight, sums);
  sums[ENTROPY] += weight * (log_stds + OUTPUTS * 1.41893853f);  // log(2 pi e) / 2
  for (int i = 0; i < OUTPUTS; i++) {
    const float excess = means[i] - clip(means[i], -a.mean_limits[i], a.mean_limits[i]);
    means[i] = fma(slope * noise[i], inverse_std[i], 2 * BOUND_COEFFICIENT * weight * excess);
    sums[i] += slope * fma(noise[i], noise[i], -1.f) - weight * a.entropy_coef;
  }
}

template <class Arguments>
NE_FUNCTION void categorical_loss(const Arguments& a, Index row, float weight, float* logits, float* sums) {
  constexpr int COUNTS[] = {NE_CHOICES};
  const float* chosen = a.samples + row * OUTPUTS;
  float log_probability = 0;
  int first = 0;
  for (const int count : COUNTS) {
    const float log_total = log_sum_exp(logits + first, count);
    for (int i = first; i < first + count; i++) log_probability = fma(chosen[i], logits[i] -= log_total, log_probability);
    first += count;
  }
  const float slope = clipped_objective(a, row, log_probability, weight, sums);
  first = 0;
  for (const int count : COUNTS) {
    float entropy = 0;
    for (int i = first; i < first + count; i++) entropy -= exp(max(logits[i], -80.f)) * logits[i];
    sums[ENTROPY] += weight * entropy;
    for (int i = first; i < first + count; i++) {
      const float probability = exp(max(logits[i], -80.f));
      logits[i] = slope * (chosen[i] - probability) + weight * a.entropy_coef * probability * (logits[i] + entropy);
    }
    first += count;
  }
}

// `weight` is the row's share of the minibatch, or 0 for a row that is no sample.
template <class Arguments>
NE_FUNCTION void policy_loss(const Arguments& a, Index row, float weight, const float* inverse_std, float* outputs, float* sums) {
  if (weight == 0) {
    for (int i = 0; i < OUTPUTS; i++) outputs[i] = 0;
  } else if constexpr (IS_GAUSSIAN) {
    gaussian_loss(a, row, weight, inverse_std, outputs, sums);
  } else {
    categorical_loss(a, row, weight, outputs, sums);
  }
}

template <class Arguments>
NE_FUNCTION void value_loss(const Arguments& a, Index row, float weight, float* value, float* sums) {
  const float error = weight == 0 ? 0.f : *value - a.targets[row];
  sums[VALUE_LOSS] += weight * error * error;
  *value = 2 * weight * error;
}

}  // namespace ne
