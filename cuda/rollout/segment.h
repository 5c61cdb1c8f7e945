// What the kernels that fill a segment share with those that learn from it; see neuroevo/controllers/segment.py.
#pragma once
#include "core/maths.h"

namespace ne {

// What a world did in one row. neuroevo/kernels/status.py has the same numbers.
enum Event { IDLED, STEPPED, TERMINATED, BROKE };

#ifdef NE_CHOICES
constexpr bool IS_GAUSSIAN = false;
#else
#define NE_CHOICES 0
constexpr bool IS_GAUSSIAN = true;
#endif

template <class V>
NE_FUNCTION V log_sum_exp(const V* logits, int count) {
  V largest = logits[0], total{};
  for (int i = 1; i < count; i++) largest = max(largest, logits[i]);
  for (int i = 0; i < count; i++) total += exp(max(logits[i] - largest, -80.f));
  return largest + log(total);
}

}  // namespace ne
