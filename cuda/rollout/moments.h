// Sums over an episode of each observation's distance from the normalizer's mean, and of its square.
#pragma once
#include "controllers/controller.h"

namespace ne {

constexpr int TRACKED = NE_MOMENTS ? INPUTS : 0;

struct Moments {
  Storage<TRACKED, HAS_WORKSPACE && WIDE> means, sums, squares;
  static constexpr int WIDTH = 3 * decltype(means)::WIDTH;

  NE_FUNCTION Moments(Workspace& workspace) : means(workspace), sums(workspace), squares(workspace) {}

  NE_FUNCTION void begin(int lane, const float* normalizer) {
    repeat<TRACKED, !WIDE>([&](int i) __attribute__((always_inline)) {
      set(means.values[i], lane, normalizer[i]);
      set(sums.values[i], lane, 0.f);
      set(squares.values[i], lane, 0.f);
    });
  }

  template <class Observation>
  NE_FUNCTION void add(Observation observation) {
    repeat<TRACKED, !WIDE>([&](int i) __attribute__((always_inline)) {
      const Lane deviation = observation[i] - means.values[i];
      sums.values[i] += deviation;
      squares.values[i] = fma(deviation, deviation, squares.values[i]);
    });
  }

  NE_FUNCTION void write(int lane, double* moments) const {
    repeat<TRACKED, !WIDE>([&](int i) __attribute__((always_inline)) {
      moments[i] = get(sums.values[i], lane);
      moments[INPUTS + i] = get(squares.values[i], lane);
    });
  }
};

}  // namespace ne
