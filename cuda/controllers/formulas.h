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

// The controllers of a pack of worlds. Each distinct member is interpreted once, for all of its lanes.
struct Controllers {
  const float* genomes[LANES] = {};
  Cohorts distinct;
  // A program picks its variables at run time, so they go in slots, and the trees' values follow them.
#if defined(NE_CUDA) && NE_WORKSPACE
  Strided slots;

  NE_FUNCTION Controllers(Workspace& workspace) : slots(workspace.take(VARIABLES + TREES)) {}
#else
  Scratch<Lane, VARIABLES + TREES, Controllers> slots;

  NE_FUNCTION Controllers(Workspace&) {}
#endif

  NE_FUNCTION void assign(int lane, Member member) { genomes[lane] = member.genome; }

  NE_FUNCTION void regroup(Mask live) {
    distinct.sort(live, [&](int lane) { return genomes[lane]; });
  }

  template <class Observation>
  NE_FUNCTION void act(Mask, Observation observation, Lane* memory, Lane* outputs) {
    repeat<INPUTS, !WIDE>([&](int i) __attribute__((always_inline)) { slots[i] = observation[i]; });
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
