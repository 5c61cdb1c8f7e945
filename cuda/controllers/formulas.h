// Tree controllers: a program for each output, then one for each value of the next memory.
// Their variables are the raw observation and then the memory. The genome is a member's programs.
#pragma once
#include "controllers/controller.h"
#include "trees/tree.h"

namespace ne {

constexpr int VARIABLES = INPUTS + MEMORY;
constexpr int TREES = OUTPUTS + MEMORY;

template <class V, class Variables>
NE_FUNCTION V value_of(const float* genome, int tree, Variables variable) {
  const Instruction* program = reinterpret_cast<const Instruction*>(genome) + tree * (GENES / 2 / TREES);
  V result;
  interpret<1>(program, [&](int input, int) { return variable(input); }, &result);
  return result;
}

NE_FUNCTION void control(Member member, const float* observation, float* memory, float* outputs) {
  const auto variable = [&](int k) { return MEMORY > 0 && k >= INPUTS ? memory[k - INPUTS] : observation[k]; };
  Scratch<float, MEMORY ? MEMORY : 1, Member> next_memory;
  NE_ROLLED for (int i = 0; i < TREES; i++) {
    const float value = value_of<float>(member.genome, i, variable);
    if (MEMORY > 0 && i >= OUTPUTS) next_memory[i - OUTPUTS] = value;
    else outputs[i] = value;
  }
  for (int i = 0; i < MEMORY; i++) memory[i] = remembered(next_memory[i]);
}

struct WorkspaceSlots {
  float* first;

  NE_FUNCTION float& operator[](int index) const { return first[index * SIDE_BY_SIDE]; }
};

// The controllers of a pack of worlds. Each distinct member is interpreted once, for all of its lanes.
struct Controllers {
  const float* genomes[LANES] = {};
  Cohorts distinct;
  float* workspace = nullptr;

  NE_FUNCTION void assign(int lane, Member member, float* lane_workspace) {
    genomes[lane] = member.genome;
    workspace = lane_workspace;
  }

  NE_FUNCTION void regroup(Mask live) {
    distinct.sort(live, [&](int lane) { return genomes[lane]; });
  }

  NE_FUNCTION void act(Mask live, const Lane* observation, Lane* memory, Lane* outputs) {
    // A program picks its variables at run time, so they go in slots, and the trees' values follow them.
#if defined(NE_CUDA) && NE_WORKSPACE
    if (!live) return;  // a thread without a world has no workspace
    const WorkspaceSlots slots{workspace};
#else
    Scratch<Lane, VARIABLES + TREES, Controllers> slots;
#endif
    NE_UNROLL for (int i = 0; i < INPUTS; i++) slots[i] = observation[i];
    NE_UNROLL for (int i = 0; i < MEMORY; i++) slots[INPUTS + i] = memory[i];
    NE_UNROLL for (int i = 0; i < TREES; i++) slots[VARIABLES + i] = Lane{};
    for (int group = 0; group < LANES && group < distinct.count; group++) {
      NE_ROLLED for (int i = 0; i < TREES; i++) {
        const Lane value = value_of<Lane>(distinct.addresses[group], i, [&](int k) { return slots[k]; });
        slots[VARIABLES + i] = select(distinct.lanes[group], value, slots[VARIABLES + i]);
      }
    }
    NE_UNROLL for (int i = 0; i < OUTPUTS; i++) outputs[i] = slots[VARIABLES + i];
    NE_UNROLL for (int i = 0; i < MEMORY; i++) memory[i] = remembered<Lane>(slots[VARIABLES + OUTPUTS + i]);
  }
};

}  // namespace ne
