// Breeds vectors by uniform crossover and Gaussian mutation.
#include "core/random.h"
#include "scoring/scores.h"

namespace ne {

struct Island {
  Index first;  // of its children
  float sigma;
  float sigma_range;
  float mutation_rate;
};

struct Arguments {
  const Island* islands;
  const Index* keys;     // [islands]
  const int* groups;     // [children]: each one's island
  const float* pool;     // [members, genes]
  const Index* parents;  // [children]; see selection/select_parents.cu
  const Index* mates;
  const double* parent_fitness;
  float* children;       // [children, genes]
  Index genes;
  Index parts;           // items for each child, of NE_SPAN genes
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index child = item / a.parts;
    const Index start = item % a.parts * NE_SPAN;
    const Island island = a.islands[a.groups[child]];
    const Index key = a.keys[a.groups[child]];
    const Index cell = child - island.first;
    const float* parent = a.pool + a.parents[child] * a.genes;
    const float* mate = a.mates[child] < 0 ? parent : a.pool + a.mates[child] * a.genes;
    const bool is_elite = a.parent_fitness[child] == -failure();
    const int mutating = is_elite ? 0 : int(island.mutation_rate * 131072.f + 0.5f);  // of 2^17
    // Each child has its own step size, so that some explore while others refine.
    const float sigma = island.sigma * exp(-stream_for(CHANGING, key, cell).uniform() * log(island.sigma_range));

    for (Index first = start; first < start + NE_SPAN && first < a.genes; first += LANES) {
      // The key is inverted to keep these counters apart from those of the streams.
      BitLane one = BitLane{} + unsigned(cell);
      BitLane other = lane_numbers() + unsigned(first);
      threefry(~key, one, other);
      Lane noise = unit_interval<IntLane>(one), unused = unit_interval<IntLane>(other);
      make_normal(noise, unused);
      const IntLane spare_bits = (IntLane)((one & 511u) << 9 | (other & 511u));
      for (int lane = 0; lane < LANES && first + lane < a.genes; lane++) {
        const int spare = get(spare_bits, lane);
        const float gene = (spare & 1 ? mate : parent)[first + lane];
        a.children[child * a.genes + first + lane] = spare >> 1 < mutating ? gene + sigma * get(noise, lane) : gene;
      }
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
