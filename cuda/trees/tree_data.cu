// Evaluates trees over rows of data: their predictions (NE_SUMS 0), their squared errors (1), or the sums of
// p^2, p and p y from which a correlation follows (3).
//
// A task is one tree on one chunk of rows. It goes to a warp if NE_WARPS is set, and otherwise to one thread.
// Each thread carries NE_ROWS lanes through every instruction, which spreads the cost of dispatch.
#include "trees/tree.h"

#ifdef NE_CONSTANT_PROGRAMS
extern "C" {
__constant__ ne::Instruction constants[NE_CONSTANT_PROGRAMS];  // the launcher copies `programs` here
}
#endif

namespace ne {

struct Arguments {
  const int* programs;   // [trees, length, 2]
  const float* columns;  // [width, padded]: the inputs, then a target per output unless NE_SUMS is 0
  float* results;        // predictions [trees, padded]; or losses [trees] if `is_single_sum`
  double* sums;          // [trees, chunks, NE_SUMS] unless `is_single_sum`
  Index trees;
  Index rows;
  Index padded;          // a whole number of tiles
  Index chunk;           // rows, a whole number of tiles
  int length;
  int width;
  int outputs;           // tree t has output t % outputs
  int share;             // trees that a warp takes through each tile, 32 at most
  bool is_single_sum;    // whether one task has all of a member's squared errors
};

NE_FUNCTION Index chunk_count(const Arguments& a) { return (a.padded + a.chunk - 1) / a.chunk; }

NE_FUNCTION int target_column(const Arguments& a, Index tree) { return a.width - a.outputs + int(tree) % a.outputs; }

NE_FUNCTION const Instruction* program_of(const Arguments& a, Index tree) {
#ifdef NE_CONSTANT_PROGRAMS
  return constants + tree * a.length;
#else
  return reinterpret_cast<const Instruction*>(a.programs) + tree * a.length;
#endif
}

// `value` is an error if NE_SUMS is 1, and a prediction if it is 3.
NE_FUNCTION void add_terms(Lane* sums, Lane value, Lane target) {
  sums[0] = fma(value, value, sums[0]);
  if constexpr (NE_SUMS == 3) {
    sums[1] += value;
    sums[2] = fma(value, target, sums[2]);
  }
}

NE_FUNCTION void store_total(const Arguments& a, Index task, int sum, double total) {
  if (a.is_single_sum) a.results[task] = float(total / double(a.rows));
  else a.sums[task * NE_SUMS + sum] = total;
}

}  // namespace ne

#if NE_WARPS
#include "trees/tree_warps.h"
#else
#include "trees/tree_threads.h"
#endif

NE_ENTRY_POINT
