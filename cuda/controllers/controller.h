// What all controllers share. controllers/network.h and controllers/formulas.h each add `control`, for one world, and
// `Controllers`, for a pack of worlds.
#pragma once
#include "core/maths.h"
#include "core/storage.h"

namespace ne {

constexpr int INPUTS = NE_INPUTS, OUTPUTS = NE_OUTPUTS;
constexpr int MEMORY = NE_MEMORY;  // floats carried from step to step
constexpr int GENES = NE_GENES;    // floats per member
// Under low-rank noise, the floats of a group's genome. A member's own are then its factors.
constexpr int SHARED_GENES = NE_SHARED_GENES;

// The distance between a member's genes. Under NE_INTERLEAVED, CUDA gets them from controllers/interleave.cu.
#if defined(NE_CUDA) && defined(NE_INTERLEAVED)
constexpr int GENE_STRIDE = SIDE_BY_SIDE;
#else
constexpr int GENE_STRIDE = 1;
#endif

constexpr bool WIDE = INPUTS > MOST_UNROLLED_INPUTS;

// All that a member's controller reads, apart from the world.
struct Member {
  const float* genome;      // [GENES], GENE_STRIDE apart
  const float* shared;      // [SHARED_GENES]
  const float* normalizer;  // [2, INPUTS]
};

// From the `Arguments` of rollout/rollout.cu or rollout/act.cu.
template <class Arguments>
NE_FUNCTION Member find_member(const Arguments& a, Index member) {
  const Index group = a.groups[member];
  const float* genome = a.genomes + row_start(member, GENES, GENE_STRIDE);
  return {genome, a.shared + group * SHARED_GENES, a.scaling + group * 2 * INPUTS};
}

// The live lanes of a pack, sorted into those that read the same address.
struct Cohorts {
  const float* addresses[LANES];
  Mask lanes[LANES];
  int count = 0;

  template <class AddressOf>
  NE_FUNCTION void sort(Mask live, AddressOf address_of) {
    count = 0;
    for (int lane = 0; lane < LANES; lane++) {
      if (!get(live, lane)) continue;
      int cohort = 0;
      while (cohort < LANES - 1 && cohort < count && addresses[cohort] != address_of(lane)) cohort++;
      if (cohort == count) {
        addresses[cohort] = address_of(lane);
        lanes[cohort] = Mask{};
        count++;
      }
      set(lanes[cohort], lane, true);
    }
  }
};

// What is stored for the next step. neuroevo/controllers/memory.py has the same rule.
template <class V>
NE_FUNCTION V remembered(V value) { return select(abs(value) < NE_MEMORY_LIMIT, value, 0.f); }

// `bounds` is [4, OUTPUTS]: scale, offset, low, high.
template <class V>
NE_FUNCTION V to_action(V output, const float* bounds, int i) {
  return clip(output * bounds[i] + bounds[OUTPUTS + i], bounds[2 * OUTPUTS + i], bounds[3 * OUTPUTS + i]);
}

}  // namespace ne
