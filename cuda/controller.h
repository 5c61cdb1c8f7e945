// What all controllers share. network.h and formulas.h each add `control`, for one world, and
// `Controllers`, for a pack of worlds.
#pragma once
#include "maths.h"

namespace ne {

constexpr int INPUTS = NE_INPUTS, OUTPUTS = NE_OUTPUTS;
constexpr int MEMORY = NE_MEMORY;  // floats carried from step to step
constexpr int GENES = NE_GENES;    // floats a member

// Stays zero while every x is finite, and is NaN ever after one is not.
template <class V>
NE_FUNCTION V taint(V so_far, V x) { return fma(x, 0.f, so_far); }

// `bounds` is [4, OUTPUTS]: scale, offset, low, high.
template <class V>
NE_FUNCTION V to_action(V output, const float* bounds, int i) {
  return clip(output * bounds[i] + bounds[OUTPUTS + i], bounds[2 * OUTPUTS + i], bounds[3 * OUTPUTS + i]);
}

}  // namespace ne
