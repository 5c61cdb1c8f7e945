// Moves every island's Gaussian by one generation.
// The specialization includes an algorithm's header, which defines `Island` and `step`; see es/search.h.

namespace ne {

struct Arguments {
  const Island* islands;
  const float* sums;        // [islands, chunks, 2, genes]; see es/noise_sums.cu
  const float* centers;     // [islands, genes]
  const float* deviations;  // [islands, genes]
  const double* memories;   // [islands, remembered, genes]
  float* new_centers;
  float* new_deviations;
  double* new_memories;
  Index genes;
  Index chunks;
  int remembered;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Warp warp(item);
    const Index first = warp.index * a.genes;
    const Search search{
        a.genes,
        a.chunks,
        a.sums + first * 2 * a.chunks,
        a.centers + first,
        a.deviations + first,
        a.memories + first * a.remembered,
        a.new_centers + first,
        a.new_deviations + first,
        a.new_memories + first * a.remembered,
    };
    step(a.islands[warp.index], search, warp);
  }
}

}  // namespace ne

NE_ENTRY_POINT
