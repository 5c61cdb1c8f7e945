// The loop of trees/tree_data.cu in which a thread has a task to itself: tiles on the CPU, and pairs anywhere.
#pragma once

namespace ne {

constexpr int TILE = NE_ROWS * LANES;

NE_FUNCTION Lane load(const float* from) {
#if NE_LANES == 1
  return *from;
#else
  typedef float Unaligned __attribute__((vector_size(4 * LANES), aligned(4)));
  return *reinterpret_cast<const Unaligned*>(from);
#endif
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  const Index chunks = chunk_count(a);
  Lane places{};
  NE_UNROLL for (int lane = 0; lane < LANES; lane++) set(places, lane, float(lane));

  for (Index task; work.next(task);) {
    // A core keeps a chunk of data in its cache while the trees pass. On a GPU, neighbors share a program.
    const Index tree = LANES > 1 ? task % a.trees : task / chunks;
    const Index chunk = LANES > 1 ? task / a.trees : task % chunks;
    const Instruction* program = program_of(a, tree);
    const Index targets = target_column(a, tree) * a.padded;
    Lane sums[NE_SUMS + 1] = {};

    for (Index first = chunk * a.chunk; first < (chunk + 1) * a.chunk && first < a.rows; first += TILE) {
      const auto row = [&](int r) { return first + r * LANES; };
      Lane results[NE_ROWS];
      interpret<NE_ROWS>(program, [&](int input, int r) { return load(a.columns + input * a.padded + row(r)); }, results);
      NE_UNROLL for (int r = 0; r < NE_ROWS; r++) {
        if constexpr (NE_SUMS == 0) {
          NE_UNROLL for (int lane = 0; lane < LANES; lane++) a.results[tree * a.padded + row(r) + lane] = get(results[r], lane);
        } else {
          const Lane target = load(a.columns + targets + row(r));
          Lane value = NE_SUMS == 1 ? results[r] - target : results[r];
          if (first + TILE > a.rows) value = select(places < float(a.rows - row(r)), value, 0.f);
          add_terms(sums, value, target);
        }
      }
    }
    NE_UNROLL for (int i = 0; i < NE_SUMS; i++) {
      double total = 0;
      NE_UNROLL for (int lane = 0; lane < LANES; lane++) total += get(sums[i], lane);
      store_total(a, tree * chunks + chunk, i, total);
    }
  }
}

}  // namespace ne
