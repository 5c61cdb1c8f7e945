// Sums over an episode of each observation's distance from the normalizer's mean, and of its square.
#pragma once
#include "controllers/controller.h"

namespace ne {

constexpr int TRACKED = NE_MOMENTS ? INPUTS : 0;

#ifdef NE_CUDA
constexpr int MOMENTS_WORKSPACE = WIDE ? 2 * TRACKED : 0;
#else
constexpr int MOMENTS_WORKSPACE = 0;
#endif

struct MomentsOnTheStack {
  Lane means[TRACKED + 1], sums[TRACKED + 1], squares[TRACKED + 1];

  NE_FUNCTION void begin(int lane, const float* normalizer, float*) {
    repeat<TRACKED, !WIDE>([&](int i) __attribute__((always_inline)) {
      set(means[i], lane, normalizer[i]);
      set(sums[i], lane, 0.f);
      set(squares[i], lane, 0.f);
    });
  }

  NE_FUNCTION void add(const Lane* observation, Mask) {
    repeat<TRACKED, !WIDE>([&](int i) __attribute__((always_inline)) {
      const Lane deviation = observation[i] - means[i];
      sums[i] += deviation;
      squares[i] = fma(deviation, deviation, squares[i]);
    });
  }

  NE_FUNCTION void write(int lane, double* moments) const {
    repeat<TRACKED, !WIDE>([&](int i) __attribute__((always_inline)) {
      moments[i] = get(sums[i], lane);
      moments[INPUTS + i] = get(squares[i], lane);
    });
  }
};

#ifdef NE_CUDA

// CUDA reserves a stack for every thread that the card can hold, so wide sums go in the workspace.
struct MomentsInTheWorkspace {
  const float* means;
  float* sums;  // [2, INPUTS], SIDE_BY_SIDE apart

  NE_FUNCTION void begin(int, const float* normalizer, float* workspace) {
    means = normalizer;
    sums = workspace;
    NE_ROLLED for (int i = 0; i < 2 * INPUTS; i++) sums[i * SIDE_BY_SIDE] = 0.f;
  }

  NE_FUNCTION void add(const float* observation, bool live) {
    if (!live) return;  // a thread without a world has no workspace
    NE_ROLLED for (int i = 0; i < INPUTS; i++) {
      const float deviation = observation[i] - means[i];
      float& square = sums[(INPUTS + i) * SIDE_BY_SIDE];
      sums[i * SIDE_BY_SIDE] += deviation;
      square = fma(deviation, deviation, square);
    }
  }

  NE_FUNCTION void write(int, double* moments) const {
    NE_ROLLED for (int i = 0; i < 2 * INPUTS; i++) moments[i] = sums[i * SIDE_BY_SIDE];
  }
};

#endif

template <bool IN_THE_WORKSPACE>
struct MomentsFor : MomentsOnTheStack {};
#ifdef NE_CUDA
template <>
struct MomentsFor<true> : MomentsInTheWorkspace {};
#endif

using Moments = MomentsFor<(MOMENTS_WORKSPACE > 0)>;

}  // namespace ne
