// Where a thread keeps the arrays that grow with the observation, and how it loops over them.
//
// CUDA reserves a kernel's stack frame for every thread that the card can hold. So there, long arrays go
// in a workspace in global memory, which has a row only for each thread that was launched.
#pragma once
#include "core/lanes.h"

namespace ne {

#ifdef NE_CUDA
constexpr bool HAS_WORKSPACE = true;
#else
constexpr bool HAS_WORKSPACE = false;
#endif

// Loops over more inputs than this are not unrolled, since they would not fit in registers anyway.
// neuroevo/kernels/ops/episodes.py has the same number.
constexpr int MOST_UNROLLED_INPUTS = 64;

// Calls step(0) to step(COUNT - 1).
template <int COUNT, bool UNROLL, class Step>
NE_FUNCTION void repeat(Step step) {
  if constexpr (UNROLL) {
    NE_UNROLL for (int i = 0; i < COUNT; i++) step(i);
  } else {
    NE_ROLLED for (int i = 0; i < COUNT; i++) step(i);
  }
}

// In an array of [rows / stride, width, stride].
NE_FUNCTION Index row_start(Index row, int width, int stride) {
  return (row - row % stride) * width + row % stride;
}

// Stands in for a pointer into a thread's row. A warp's rows are interleaved, so its accesses coalesce.
struct Strided {
  float* first;

  NE_FUNCTION float& operator[](int i) const { return first[Index(i) * SIDE_BY_SIDE]; }
  NE_FUNCTION Strided operator+(int count) const { return {first + Index(count) * SIDE_BY_SIDE}; }
};

// Hands out the parts of a thread's row, from an array of [threads / SIDE_BY_SIDE, width, SIDE_BY_SIDE].
struct Workspace {
  Strided rest{};

  NE_FUNCTION Workspace(float* rows, int width) {
#ifdef NE_CUDA
    if (width) rest.first = rows + row_start(Index(blockIdx.x) * blockDim.x + threadIdx.x, width, SIDE_BY_SIDE);
#endif
  }

  NE_FUNCTION Strided take(int count) {
    const Strided part = rest;
    rest = rest + count;
    return part;
  }
};

// An array that starts as zeros.
template <int SIZE, bool IN_WORKSPACE>
struct Storage {
  using Pointer = Lane*;
  static constexpr int WIDTH = 0;  // that it takes of the workspace
  Lane values[SIZE + 1] = {};

  NE_FUNCTION Storage(Workspace&) {}
};

template <int SIZE>
struct Storage<SIZE, true> {
  using Pointer = Strided;
  static constexpr int WIDTH = SIZE;
  Strided values;

  NE_FUNCTION Storage(Workspace& workspace) : values(workspace.take(SIZE)) {
    NE_ROLLED for (int i = 0; i < SIZE; i++) values[i] = 0.f;
  }
};

}  // namespace ne
