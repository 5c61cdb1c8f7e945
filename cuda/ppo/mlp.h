// The forward and backward pass of an MLP over a block of rows, for the CPU. A GPU uses cuBLAS.
//
// Each layer's weights are [inputs + 1, padded outputs], biases last. The lanes run across a row's
// values, and every sum adds its terms in order, so the bits do not depend on the SIMD width.
#pragma once
#include "core/maths.h"

namespace ne {

constexpr int BLOCK = 48;  // rows. neuroevo/kernels/ops/ppo.py has this and the padding too
constexpr int padded(int width) { return (width + 15) / 16 * 16; }

#if NE_LANES == 1
using LooseLane = float;
#else
typedef Lane LooseLane __attribute__((aligned(4)));
#endif

NE_FUNCTION LooseLane& lane_at(float* first) { return *reinterpret_cast<LooseLane*>(first); }
NE_FUNCTION Lane lane_at(const float* first) { return *reinterpret_cast<const LooseLane*>(first); }

// ROWS x VECTORS sums of a product, which stay in registers. See `multiply`.
template <int ROWS, int VECTORS, int N, int K, int A_ROW, int A_STEP, class Start, class Finish>
NE_FUNCTION void tile(const float* a, const float* b, int m, int n, Start start, Finish finish) {
  Lane sums[ROWS][VECTORS];
  NE_UNROLL for (int i = 0; i < ROWS; i++) {
    NE_UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = start(m + i, n + j * LANES);
  }
  a += m * A_ROW, b += n;
  NE_ROLLED for (int k = 0; k < K; k++, a += A_STEP, b += N) {
    Lane row[VECTORS];
    NE_UNROLL for (int j = 0; j < VECTORS; j++) row[j] = lane_at(b + j * LANES);
    NE_UNROLL for (int i = 0; i < ROWS; i++) {
      NE_UNROLL for (int j = 0; j < VECTORS; j++) sums[i][j] = fma(a[i * A_ROW], row[j], sums[i][j]);
    }
  }
  NE_UNROLL for (int i = 0; i < ROWS; i++) {
    NE_UNROLL for (int j = 0; j < VECTORS; j++) finish(m + i, n + j * LANES, sums[i][j]);
  }
}

// Calls finish(m, n, start(m, n) + the sum over k of a[m A_ROW + k A_STEP] b[k N + n]), for [M, N].
template <int M, int N, int K, int A_ROW, int A_STEP, int FIRST = 0, class Start, class Finish>
NE_FUNCTION void multiply(const float* a, const float* b, Start start, Finish finish) {
  constexpr int WIDEST = LANES == 8 ? 2 : 4;  // AVX2 has half as many registers
  constexpr int LEFT = (N - FIRST) / LANES;
  constexpr int VECTORS = LEFT < WIDEST ? LEFT : WIDEST;
  constexpr int ROWS = 2 * VECTORS > WIDEST ? 6 : 12;
  constexpr int END = FIRST + LEFT / VECTORS * VECTORS * LANES;
  NE_ROLLED for (int n = FIRST; n < END; n += VECTORS * LANES) {
    NE_ROLLED for (int m = 0; m + ROWS <= M; m += ROWS) tile<ROWS, VECTORS, N, K, A_ROW, A_STEP>(a, b, m, n, start, finish);
    if constexpr (M % ROWS != 0) tile<M % ROWS, VECTORS, N, K, A_ROW, A_STEP>(a, b, M - M % ROWS, n, start, finish);
  }
  if constexpr (END < N) multiply<M, N, K, A_ROW, A_STEP, END>(a, b, start, finish);
}

NE_FUNCTION Lane activated(Lane x) { return NE_RELU ? max(x, 0.f) : tanh(x); }

// The gradient before the activation, from that after it and the activation's result y.
NE_FUNCTION Lane through_activation(Lane gradient, Lane y) {
  return NE_RELU ? select(y > 0.f, gradient, 0.f) : gradient * fma(y, -y, 1.f);
}

// The layers from one of IN inputs on. `x` is [BLOCK, padded(IN)], and each layer's values follow it.
template <int IN, int... REST>
struct Mlp {
  static constexpr int WEIGHTS = 0, TRANSPOSED = 0, VALUES = BLOCK * padded(IN);
  static NE_FUNCTION float* forward(const float*, float* x) { return x; }
};

template <int IN, int OUT, int... REST>
struct Mlp<IN, OUT, REST...> {
  using Next = Mlp<OUT, REST...>;
  static constexpr int STRIDE = padded(IN), WIDTH = padded(OUT), OWN = (IN + 1) * WIDTH;
  static constexpr bool IS_HIDDEN = sizeof...(REST) > 0;
  static constexpr int WEIGHTS = OWN + Next::WEIGHTS, VALUES = BLOCK * STRIDE + Next::VALUES;

  // Returns the last layer's values.
  static NE_FUNCTION float* forward(const float* weights, float* x) {
    float* y = x + BLOCK * STRIDE;
    multiply<BLOCK, WIDTH, IN, STRIDE, 1>(
        x, weights, [&](int, int n) { return lane_at(weights + IN * WIDTH + n); },
        [&](int m, int n, Lane sum) { lane_at(y + m * WIDTH + n) = IS_HIDDEN ? activated(sum) : sum; });
    return Next::forward(weights + OWN, y);
  }

  // Writes each layer after the first as [outputs, padded inputs], for `backward`.
  template <bool IS_FIRST = true>
  static NE_FUNCTION void transpose(const float* weights, float* transposed) {
    for (int o = 0; o < (IS_FIRST ? 0 : OUT); o++) {
      for (int i = 0; i < STRIDE; i++) *transposed++ = i < IN ? weights[i * WIDTH + o] : 0.f;
    }
    if constexpr (IS_HIDDEN) Next::template transpose<false>(weights + OWN, transposed);
  }

  // The last layer's values have been replaced by the loss's gradient, and each layer's are in turn.
  // The weights' gradient is added to `gradient`, or written there for the first block.
  template <bool IS_FIRST = true>
  static NE_FUNCTION void backward(const float* transposed, float* x, float* gradient, bool adds) {
    float* y = x + BLOCK * STRIDE;
    if constexpr (IS_HIDDEN) Next::template backward<false>(transposed + (IS_FIRST ? 0 : OUT * STRIDE), y, gradient + OWN, adds);
    const auto so_far = [&](int m, int n) { return adds ? Lane(lane_at(gradient + m * WIDTH + n)) : Lane{}; };
    multiply<IN, WIDTH, BLOCK, 1, STRIDE>(x, y, so_far, [&](int m, int n, Lane sum) { lane_at(gradient + m * WIDTH + n) = sum; });
    for (int n = 0; n < WIDTH; n += LANES) {
      Lane sum = so_far(IN, n);
      for (int m = 0; m < BLOCK; m++) sum += lane_at(y + m * WIDTH + n);
      lane_at(gradient + IN * WIDTH + n) = sum;
    }
    if constexpr (!IS_FIRST) {
      multiply<BLOCK, STRIDE, OUT, WIDTH, 1>(
          y, transposed, [](int, int) { return Lane{}; },
          [&](int m, int n, Lane sum) { lane_at(x + m * STRIDE + n) = through_activation(sum, lane_at(x + m * STRIDE + n)); });
    }
  }
};

constexpr int FEATURES = padded(NE_FEATURES);  // of a row: the actor's inputs, the critic's own, then zeros
using Actor = Mlp<NE_ACTOR>;
using Critic = Mlp<NE_CRITIC>;

// Copies the start of a row of features into row m of a block.
template <class Net>
NE_FUNCTION void gather(const float* features, Index row, float* x, int m) {
  for (int i = 0; i < Net::STRIDE; i += LANES) lane_at(x + m * Net::STRIDE + i) = lane_at(features + row * FEATURES + i);
}

// Asks for a row that `gather` will want, since a minibatch's rows lie all over the memory.
template <class Net>
NE_FUNCTION void prefetch(const float* features, Index row) {
#ifndef NE_CUDA
  for (int i = 0; i < Net::STRIDE; i += 16) __builtin_prefetch(features + row * FEATURES + i, 0, 2);
#endif
}

}  // namespace ne
