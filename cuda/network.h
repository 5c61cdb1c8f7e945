// Linear, MLP and recurrent controllers. NE_WIDTHS lists the layer widths, from inputs to outputs.
//
// A genome holds each layer as [inputs + 1, outputs], biases last. In a recurrent network the first
// layer also reads its own last MEMORY outputs. Every neuron adds its inputs in order, so the result
// does not depend on whether the SIMD lanes run across worlds or across neurons.
#pragma once
#include "controller.h"

namespace ne {

// On CUDA the weights of unrolled layers stay in registers for a whole episode, so all of them must fit.
template <int WEIGHTS>
#ifdef NE_CUDA
constexpr bool UNROLLED = GENES <= 128;
#else
constexpr bool UNROLLED = WEIGHTS <= 256;
#endif

// Neurons [first, first + COUNT) of a layer, accumulated side by side.
template <int IN, int OUT, int COUNT, bool HIDDEN, class V>
NE_FUNCTION void neurons(const V* weights, const V* x, V* y, int first) {
  V sums[COUNT];
  NE_UNROLL for (int j = 0; j < COUNT; j++) sums[j] = weights[IN * OUT + first + j];
  const auto add_input = [&](int i) __attribute__((always_inline)) {
    NE_UNROLL for (int j = 0; j < COUNT; j++) sums[j] = fma(weights[i * OUT + first + j], x[i], sums[j]);
  };
  if constexpr (UNROLLED<IN * OUT>) {
    NE_UNROLL for (int i = 0; i < IN; i++) add_input(i);
  } else {
    NE_ROLLED for (int i = 0; i < IN; i++) add_input(i);
  }
  if constexpr (HIDDEN) tanh_each<COUNT>(sums);
  NE_UNROLL for (int j = 0; j < COUNT; j++) y[first + j] = sums[j];
}

template <int IN, int OUT, bool HIDDEN, class V>
NE_FUNCTION void layer(const V* weights, const V* x, V* y) {
  constexpr int BLOCK = sizeof(V) == sizeof(float) ? 32 : 8;  // as many sums as fit in registers
  if constexpr (UNROLLED<IN * OUT>) {
    NE_UNROLL for (int first = 0; first + BLOCK <= OUT; first += BLOCK) neurons<IN, OUT, BLOCK, HIDDEN>(weights, x, y, first);
  } else {
    for (int first = 0; first + BLOCK <= OUT; first += BLOCK) neurons<IN, OUT, BLOCK, HIDDEN>(weights, x, y, first);
  }
  if constexpr (OUT % BLOCK != 0) neurons<IN, OUT, OUT % BLOCK, HIDDEN>(weights, x, y, OUT - OUT % BLOCK);
}

template <int REMEMBERED, int IN, int OUT, int... REST, class V>
NE_FUNCTION void layers(const V* weights, const V* x, V* memory, V* outputs) {
  if constexpr (sizeof...(REST) == 0) {
    layer<IN, OUT, false>(weights, x, outputs);
  } else {
    V hidden[OUT];
    layer<IN, OUT, true>(weights, x, hidden);
    for (int i = 0; i < REMEMBERED; i++) memory[i] = hidden[i];
    layers<0, OUT, REST...>(weights + (IN + 1) * OUT, hidden, memory, outputs);
  }
}

// `normalizer` is [2, INPUTS]: each input's mean, then 1 / its deviation.
template <class V>
NE_FUNCTION void control(const V* genome, const V* normalizer, const V* observation, V* memory, V* outputs) {
  V x[INPUTS + MEMORY];
  for (int i = 0; i < INPUTS; i++) {
    x[i] = clip((observation[i] - normalizer[i]) * normalizer[INPUTS + i], -NE_INPUT_CLIP, NE_INPUT_CLIP);
  }
  for (int i = 0; i < MEMORY; i++) x[INPUTS + i] = memory[i];
  layers<MEMORY, NE_WIDTHS>(genome, x, memory, outputs);
}

// The controllers of a pack of worlds, one a lane.
struct Controllers {
  // A small network is copied across the lanes. A large one would leave the first-level cache that
  // way, so it runs one world at a time with SIMD across its neurons.
  static constexpr bool ACROSS_LANES = LANES > 1 && GENES * sizeof(Lane) <= 24 * 1024;

  const float* genomes[LANES] = {};
  const float* normalizers[LANES] = {};
  Lane packed[ACROSS_LANES ? GENES + 2 * INPUTS : 1] = {};

  NE_FUNCTION void assign(int lane, const float* genome, const float* normalizer) {
    if (ACROSS_LANES && genome != genomes[lane]) {
      for (int i = 0; i < GENES; i++) set(packed[i], lane, genome[i]);
      for (int i = 0; i < 2 * INPUTS; i++) set(packed[GENES + i], lane, normalizer[i]);
    }
    genomes[lane] = genome;
    normalizers[lane] = normalizer;
  }

  NE_FUNCTION void regroup(Mask) {}

  NE_FUNCTION void act(Mask live, const Lane* observation, Lane* memory, Lane* outputs) {
    if constexpr (ACROSS_LANES) {
      control(packed, packed + GENES, observation, memory, outputs);
    } else {
      for (int lane = 0; lane < LANES; lane++) {
        if (!get(live, lane)) continue;
        float x[INPUTS], remembered[MEMORY + 1], y[OUTPUTS];
        for (int i = 0; i < INPUTS; i++) x[i] = get(observation[i], lane);
        for (int i = 0; i < MEMORY; i++) remembered[i] = get(memory[i], lane);
        control(genomes[lane], normalizers[lane], x, remembered, y);
        for (int i = 0; i < MEMORY; i++) set(memory[i], lane, remembered[i]);
        for (int i = 0; i < OUTPUTS; i++) set(outputs[i], lane, y[i]);
      }
    }
  }
};

}  // namespace ne
