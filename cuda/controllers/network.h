// Linear, MLP and recurrent controllers. NE_WIDTHS lists the layer widths, from inputs to outputs.
//
// A genome holds one layer after another, as controllers/layer.h lays them out, and so do a member's factors.
// In a recurrent network the first layer also reads its own last MEMORY outputs.
#pragma once
#include "controllers/layer.h"

namespace ne {

template <int REMEMBERED, int IN, int OUT, int... REST, class P, class Inputs, class V>
NE_FUNCTION void layers(P parameters, Inputs x, V* memory, V* outputs) {
  if constexpr (sizeof...(REST) == 0) {
    layer<IN, OUT, false, V>(parameters, x, outputs);
  } else {
    V hidden[OUT];
    layer<IN, OUT, true, V>(parameters, x, hidden);
    for (int i = 0; i < REMEMBERED; i++) memory[i] = remembered(hidden[i]);
    layers<0, OUT, REST...>(parameters.after(IN, OUT), hidden, memory, outputs);
  }
}

// `normalizer` is [2, INPUTS]: each input's mean, then 1 / its deviation.
template <class V, class Observation>
NE_FUNCTION V normalized(const V* normalizer, Observation observation, int i) {
  return clip((observation[i] - normalizer[i]) * normalizer[INPUTS + i], -NE_INPUT_CLIP, NE_INPUT_CLIP);
}

// Keeps the first layer's inputs on the stack.
template <class P, class V>
NE_FUNCTION void forward(P parameters, const V* normalizer, const V* observation, V* memory, V* outputs) {
  V x[INPUTS + MEMORY];
  for (int i = 0; i < INPUTS; i++) x[i] = normalized(normalizer, observation, i);
  for (int i = 0; i < MEMORY; i++) x[INPUTS + i] = memory[i];
  layers<MEMORY, NE_WIDTHS>(parameters, x, memory, outputs);
}

// The first layer's inputs, each computed anew whenever it is read.
template <class Observation>
struct StreamedInputs {
  const float* normalizer;
  Observation observation;
  const float* memory;

  NE_FUNCTION float operator[](int i) const {
    if (MEMORY > 0 && i >= INPUTS) return memory[i - INPUTS];
    return normalized(normalizer, observation, i);
  }
};

// CUDA reserves a kernel's stack frame for every thread that the card can hold, so there an image
// on the stack would take tens of gigabytes. A CPU is faster with a copy, and has room for a small one.
#ifdef NE_CUDA
constexpr bool STREAMS_INPUTS = true;
#else
constexpr bool STREAMS_INPUTS = INPUTS > 4096;
#endif

// Stands in for a pointer to a member's own genes.
struct Genes {
  const float* first;

  NE_FUNCTION float operator[](int i) const { return first[Index(i) * GENE_STRIDE]; }
  NE_FUNCTION Genes operator+(int count) const { return {first + Index(count) * GENE_STRIDE}; }
};

NE_FUNCTION auto parameters_of(Member member) {
  const Genes genes{member.genome};
  if constexpr (RANK > 0) return Parameters<const float*, Genes>{member.shared, genes};
  else return Parameters<Genes, Genes>{genes, genes};
}

template <class Observation>
NE_FUNCTION void control(Member member, Observation observation, float* memory, float* outputs) {
  if constexpr (STREAMS_INPUTS) {
    const StreamedInputs<Observation> x{member.normalizer, observation, memory};
    layers<MEMORY, NE_WIDTHS>(parameters_of(member), x, memory, outputs);
  } else {
    forward(parameters_of(member), member.normalizer, observation, memory, outputs);
  }
}

template <int... WIDTHS>
constexpr int TOTAL = (WIDTHS + ...);

// The controllers of a pack of worlds, one per lane.
struct Controllers {
  // A small network is copied across the lanes. A large one would leave the first-level cache that
  // way, so it runs one world at a time with SIMD across its neurons. Under low-rank noise only the
  // factors are copied, and each shared weight is read once for all lanes. The limit is then the stack.
  // So it is for a linear policy, whose few outputs would not fill the SIMD units.
  static constexpr bool IS_LINEAR = TOTAL<NE_WIDTHS> == INPUTS + OUTPUTS;
  static constexpr bool FITS = RANK || IS_LINEAR ? (GENES + TOTAL<NE_WIDTHS>) * sizeof(Lane) <= 512 * 1024 : GENES * sizeof(Lane) <= 24 * 1024;
  static constexpr bool ACROSS_LANES = LANES > 1 && FITS;

  Member members[LANES] = {};
  Lane packed[ACROSS_LANES ? GENES + 2 * INPUTS : 1] = {};  // the genomes, then the scaling
  Cohorts groups;

  NE_FUNCTION Controllers(Workspace&) {}

  NE_FUNCTION void assign(int lane, Member member) {
    if (ACROSS_LANES && member.genome != members[lane].genome) {
      for (int i = 0; i < GENES; i++) set(packed[i], lane, member.genome[i]);
      for (int i = 0; i < 2 * INPUTS; i++) set(packed[GENES + i], lane, member.normalizer[i]);
    }
    members[lane] = member;
  }

  NE_FUNCTION void regroup(Mask live) {
    if constexpr (ACROSS_LANES && RANK > 0) groups.sort(live, [&](int lane) { return members[lane].shared; });
  }

  template <class Observation>
  NE_FUNCTION void act(Mask live, Observation observation, Lane* memory, Lane* outputs) {
    if constexpr (HAS_WORKSPACE && WIDE) {
      if (any(live)) control(members[0], observation, memory, outputs);
    } else if constexpr (!ACROSS_LANES) {
      act_by_world(live, observation, memory, outputs);
    } else if constexpr (RANK > 0) {
      act_by_group(observation, memory, outputs);
    } else {
      forward(Parameters<const Lane*, const Lane*>{packed, packed}, packed + GENES, observation, memory, outputs);
    }
  }

  NE_FUNCTION void act_by_world(Mask live, const Lane* observation, Lane* memory, Lane* outputs) {
    for (int lane = 0; lane < LANES; lane++) {
      if (!get(live, lane)) continue;
      float x[INPUTS], carried[MEMORY + 1], y[OUTPUTS];
      for (int i = 0; i < INPUTS; i++) x[i] = get(observation[i], lane);
      for (int i = 0; i < MEMORY; i++) carried[i] = get(memory[i], lane);
      forward(parameters_of(members[lane]), members[lane].normalizer, x, carried, y);
      for (int i = 0; i < MEMORY; i++) set(memory[i], lane, carried[i]);
      for (int i = 0; i < OUTPUTS; i++) set(outputs[i], lane, y[i]);
    }
  }

  // Each group's weights run on all lanes, and the group's own lanes keep the result.
  NE_FUNCTION void act_by_group(const Lane* observation, Lane* memory, Lane* outputs) {
    NE_ROLLED for (int group = 0; group < groups.count; group++) {
      const Parameters<const float*, const Lane*> parameters{groups.addresses[group], packed};
      Lane carried[MEMORY + 1], y[OUTPUTS];
      for (int i = 0; i < MEMORY; i++) carried[i] = memory[i];
      forward(parameters, packed + GENES, observation, carried, y);
      for (int i = 0; i < MEMORY; i++) memory[i] = select(groups.lanes[group], carried[i], memory[i]);
      for (int i = 0; i < OUTPUTS; i++) outputs[i] = select(groups.lanes[group], y[i], outputs[i]);
    }
  }
};

}  // namespace ne
