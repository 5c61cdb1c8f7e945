// Evaluates trees over rows of data: their predictions (NE_SUMS 0), their squared errors (1), or the sums of
// p^2, p and p y from which a correlation follows (3).
//
// A task is one tree on one chunk of rows. NE_TEAM threads share it: a warp, which then never diverges, or one
// thread. Each thread carries NE_ROWS lanes through every instruction, which spreads the cost of dispatch.
#include "tree.h"

#ifdef NE_CONSTANT_PROGRAMS
extern "C" {
__constant__ ne::Instruction constants[NE_CONSTANT_PROGRAMS];  // the launcher copies `programs` here
}
#endif

namespace ne {

struct Arguments {
  const int* programs;   // [trees, length, 2]
  const float* columns;  // [inputs, padded]; padded is a whole number of tiles
  const float* targets;  // [outputs, padded]; tree t has output t % outputs
  float* predictions;    // [trees, padded]
  double* sums;          // [trees, chunks, NE_SUMS]
  Index trees;
  Index rows;
  Index padded;
  Index chunk;           // rows, a whole number of tiles
  int length;
  int outputs;
};

constexpr int TILE = NE_TEAM * NE_ROWS * LANES;

NE_FUNCTION Lane load(const float* from) {
#if NE_LANES == 1
  return *from;
#else
  typedef float Unaligned __attribute__((vector_size(4 * LANES), aligned(4)));
  return *reinterpret_cast<const Unaligned*>(from);
#endif
}

NE_FUNCTION double team_total(double value) {
#ifdef NE_CUDA
  NE_UNROLL for (int distance = NE_TEAM / 2; distance; distance /= 2) value += __shfl_xor_sync(0xffffffffu, value, distance);
#endif
  return value;
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  const Index chunks = (a.padded + a.chunk - 1) / a.chunk;
  Lane places{};
  NE_UNROLL for (int lane = 0; lane < LANES; lane++) set(places, lane, float(lane));

  for (Index item; work.next(item);) {
    // A core keeps a chunk of data in its cache while the trees pass. On a GPU, neighbors share a program.
    const Index task = item / NE_TEAM, own = item % NE_TEAM * LANES;
    const Index tree = LANES > 1 ? task % a.trees : task / chunks, chunk = LANES > 1 ? task / a.trees : task % chunks;
#ifdef NE_CONSTANT_PROGRAMS
    const Instruction* program = constants + tree * a.length;
#else
    const Instruction* program = reinterpret_cast<const Instruction*>(a.programs) + tree * a.length;
#endif
    const float* targets = a.targets + tree % a.outputs * a.padded;
    Lane sums[NE_SUMS + 1] = {};

    for (Index first = chunk * a.chunk; first < (chunk + 1) * a.chunk && first < a.rows; first += TILE) {
      const auto row = [&](int r) { return first + own + r * NE_TEAM * LANES; };
      Lane results[NE_ROWS];
      interpret<NE_ROWS>(program, [&](int input, int r) { return load(a.columns + input * a.padded + row(r)); }, results);
      NE_UNROLL for (int r = 0; r < NE_ROWS; r++) {
        if constexpr (NE_SUMS == 0) {
          NE_UNROLL for (int lane = 0; lane < LANES; lane++) a.predictions[tree * a.padded + row(r) + lane] = get(results[r], lane);
        } else {
          const Lane target = load(targets + row(r));
          Lane value = NE_SUMS == 1 ? results[r] - target : results[r];
          if (first + TILE > a.rows) value = select(places < float(a.rows - row(r)), value, 0.f);
          sums[0] = fma(value, value, sums[0]);
          if constexpr (NE_SUMS == 3) sums[1] += value, sums[2] = fma(value, target, sums[2]);
        }
      }
    }
    NE_UNROLL for (int i = 0; i < NE_SUMS; i++) {
      double total = 0;
      NE_UNROLL for (int lane = 0; lane < LANES; lane++) total += get(sums[i], lane);
      total = team_total(total);
      if (own == 0) a.sums[(tree * chunks + chunk) * NE_SUMS + i] = total;
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
