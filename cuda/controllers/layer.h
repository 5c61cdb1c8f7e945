// One layer of a network.
//
// Its weights are [inputs + 1, outputs], biases last. Under low-rank noise those are the group's, and
// the member's factors change them: left [RANK, inputs], right [RANK, outputs], then biases [outputs].
//
//   y = W x + b + biases + sum over k of right[k] (left[k] . x)
//
// Every sum has a fixed order, so the result does not depend on whether the SIMD lanes run across
// worlds or across neurons. The factors come last, so zeros leave the dense result as it is.
#pragma once
#include "controllers/controller.h"

namespace ne {

constexpr int RANK = NE_RANK;

// On CUDA the weights of unrolled layers may stay in registers for a whole episode, so all of them must fit.
template <int WEIGHTS>
#ifdef NE_CUDA
constexpr bool UNROLLED = GENES + SHARED_GENES <= 128;
#else
constexpr bool UNROLLED = WEIGHTS <= 256;
#endif

// NE_ACTIVATION is this or core/maths.h's `tanh_each`. NaN passes through both.
template <int COUNT, class V>
NE_FUNCTION void relu_each(V* x) {
  NE_UNROLL for (int i = 0; i < COUNT; i++) x[i] = max(x[i], 0.f);
}

// Each is indexed like a pointer, and gives floats or lanes. Without noise nothing reads the factors.
template <class Weights, class Factors>
struct Parameters {
  Weights weights;
  Factors factors;

  // Those of the layer after one of this shape.
  NE_FUNCTION Parameters after(int inputs, int outputs) const {
    return {weights + (inputs + 1) * outputs, factors + (RANK ? RANK * (inputs + outputs) + outputs : 0)};
  }
};

// In four parts, since one sum would wait for each product in turn.
template <int IN, class V, class Factors, class Inputs>
NE_FUNCTION V dot(Factors left, Inputs x) {
  V parts[4] = {};
  repeat<IN / 4, UNROLLED<4 * IN>>([&](int quad) __attribute__((always_inline)) {
    NE_UNROLL for (int j = 0; j < 4; j++) parts[j] = fma(left[4 * quad + j], x[4 * quad + j], parts[j]);
  });
  NE_UNROLL for (int i = IN - IN % 4; i < IN; i++) parts[i % 4] = fma(left[i], x[i], parts[i % 4]);
  return (parts[0] + parts[1]) + (parts[2] + parts[3]);
}

// Neurons [first, first + COUNT) of a layer, accumulated side by side. `projections` holds each left[k] . x.
template <int IN, int OUT, int COUNT, bool ACTIVATES, class V, class P, class Inputs, class Outputs>
NE_FUNCTION void neurons(P parameters, const V* projections, Inputs x, Outputs y, int first) {
  const auto weights = parameters.weights + first;
  V sums[COUNT];
  NE_UNROLL for (int j = 0; j < COUNT; j++) sums[j] = splat<V>(weights[IN * OUT + j]);
  repeat<IN, UNROLLED<IN * OUT>>([&](int i) __attribute__((always_inline)) {
    const V input = x[i];
    const auto row = weights + i * OUT;
    NE_UNROLL for (int j = 0; j < COUNT; j++) sums[j] = fma(row[j], input, sums[j]);
  });
  if constexpr (RANK > 0) {
    const auto right = parameters.factors + (RANK * IN + first);
    NE_UNROLL for (int j = 0; j < COUNT; j++) sums[j] += right[RANK * OUT + j];
    NE_ROLLED for (int k = 0; k < RANK; k++) {
      NE_UNROLL for (int j = 0; j < COUNT; j++) sums[j] = fma(right[k * OUT + j], projections[k], sums[j]);
    }
  }
  if constexpr (ACTIVATES) NE_ACTIVATION<COUNT>(sums);
  NE_UNROLL for (int j = 0; j < COUNT; j++) y[first + j] = sums[j];
}

// V is the type of the values: a float, or a lane.
template <int IN, int OUT, bool HIDDEN, class V, class P, class Inputs, class Outputs>
NE_FUNCTION void layer(P parameters, Inputs x, Outputs y) {
  // A wide layer of lanes fills the registers with sums, so its activation gets a pass of its own.
  constexpr bool FILLS_REGISTERS = sizeof(V) > sizeof(float) && OUT >= 64;
  constexpr int BLOCK = sizeof(V) == sizeof(float) ? 32 : FILLS_REGISTERS ? 12 : 8;
  constexpr bool ACTIVATES = HIDDEN && !FILLS_REGISTERS;
  V projections[RANK + 1];
  NE_ROLLED for (int k = 0; k < RANK; k++) projections[k] = dot<IN, V>(parameters.factors + k * IN, x);
  repeat<OUT / BLOCK, UNROLLED<IN * OUT>>([&](int block) __attribute__((always_inline)) {
    neurons<IN, OUT, BLOCK, ACTIVATES>(parameters, projections, x, y, block * BLOCK);
  });
  if constexpr (OUT % BLOCK != 0) neurons<IN, OUT, OUT % BLOCK, ACTIVATES>(parameters, projections, x, y, OUT - OUT % BLOCK);
  if constexpr (HIDDEN && FILLS_REGISTERS) {
    NE_ROLLED for (int j = 0; j + 8 <= OUT; j += 8) NE_ACTIVATION<8>(y + j);
    NE_ROLLED for (int j = OUT - OUT % 8; j < OUT; j++) NE_ACTIVATION<1>(y + j);
  }
}

}  // namespace ne
