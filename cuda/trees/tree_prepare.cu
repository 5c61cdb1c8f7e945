// All that trees/tree_data.cu needs, in one launch: it lowers the trees, lays the data out by column, and checks both.
//
// A task is a batch of trees or a stretch of one column. A warp shares it, and leaves one word of findings:
// bit k if it met a function of kind k, and FAULT for a value that is not finite or a variable that x lacks.
#include "trees/tree_lower.h"

namespace ne {

struct Arguments {
  const unsigned char* kinds;  // [trees, capacity]
  const float* values;         // [trees, capacity]
  const short* sizes;          // [trees, capacity]
  const float* x;              // [rows, inputs], at row * x_row_step + column * x_column_step
  const float* y;              // [rows, width - inputs] likewise
  int* programs;               // [trees, capacity + 1, 2]
  float* columns;              // [width, padded]: those of x, then of y. The last row is repeated as padding
  Index* findings;             // [tasks]
  Index x_row_step;
  Index x_column_step;
  Index y_row_step;
  Index y_column_step;
  Index trees;
  Index rows;
  Index padded;
  int capacity;
  int inputs;
  int width;
};

// neuroevo/kernels/ops/programs.py has the same numbers.
constexpr Index FAULT = 1;     // the bit of kind 0, which is padding
constexpr int BATCH = 32;      // trees
constexpr int STRETCH = 1024;  // rows
#ifdef NE_CUDA
constexpr int WARP_SIZE = 32;
#else
constexpr int WARP_SIZE = 1;
#endif

NE_FUNCTION Index lower_batch(const Arguments& a, Index batch, int lane) {
  Index found = 0;
  for (Index tree = batch * BATCH + lane; tree < (batch + 1) * BATCH && tree < a.trees; tree += WARP_SIZE) {
    const Index first = tree * a.capacity;
    Instruction* program = reinterpret_cast<Instruction*>(a.programs) + tree * (a.capacity + 1);
    const Needs needs = lower(a.kinds + first, a.values + first, a.sizes + first, program, a.capacity);
    found |= needs.kinds;
    if (needs.inputs > a.inputs) {
      found |= FAULT;
      program[0] = {END, 0};  // it may be run before the host has read the findings
    }
  }
  return found;
}

NE_FUNCTION Index copy_stretch(const Arguments& a, Index stretch, int lane) {
  const Index column = stretch % a.width;
  const Index first = stretch / a.width * STRETCH;
  const Index end = first + STRETCH < a.padded ? first + STRETCH : a.padded;
  const bool is_input = column < a.inputs;
  const Index step = is_input ? a.x_row_step : a.y_row_step;
  const float* __restrict__ from = is_input ? a.x + column * a.x_column_step : a.y + (column - a.inputs) * a.y_column_step;
  float* __restrict__ to = a.columns + column * a.padded;

  constexpr int EXPONENT = 0x7f800000;  // all ones in an infinity and in a NaN
  Index found = 0;
  for (Index row = first + lane; row < end; row += WARP_SIZE) {
    const float value = from[(row < a.rows ? row : a.rows - 1) * step];
    to[row] = value;
    if ((bits(value) & EXPONENT) == EXPONENT) found = FAULT;
  }
  return found;
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  const Index batches = (a.trees + BATCH - 1) / BATCH;
  for (Index item; work.next(item);) {
    const Index task = item / WARP_SIZE;
    const int lane = item % WARP_SIZE;
    Index found = task < batches ? lower_batch(a, task, lane) : copy_stretch(a, task - batches, lane);
#ifdef NE_CUDA
    NE_UNROLL for (int distance = WARP_SIZE / 2; distance; distance /= 2) found |= __shfl_xor_sync(0xffffffffu, found, distance);
#endif
    if (lane == 0) a.findings[task] = found;
  }
}

}  // namespace ne

NE_ENTRY_POINT
