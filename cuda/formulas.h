// Tree controllers: one program an output, on raw observations. The genome is a member's programs.
#pragma once
#include "controller.h"
#include "tree.h"

namespace ne {

template <class V, class Variables>
NE_FUNCTION V output_of(const float* genome, int output, Variables variable) {
  const Instruction* program = reinterpret_cast<const Instruction*>(genome) + output * (GENES / 2 / OUTPUTS);
  V result;
  interpret<1>(program, [&](int input, int) { return variable(input); }, &result);
  return result;
}

NE_FUNCTION void control(Member member, const float* observation, float*, float* outputs) {
  const auto variable = [&](int k) { return observation[k]; };
  NE_ROLLED for (int i = 0; i < OUTPUTS; i++) outputs[i] = output_of<float>(member.genome, i, variable);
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

  NE_FUNCTION void assign(int lane, Member member, float* own_workspace) {
    genomes[lane] = member.genome;
    workspace = own_workspace;
  }

  NE_FUNCTION void regroup(Mask live) {
    distinct.sort(live, [&](int lane) { return genomes[lane]; });
  }

  NE_FUNCTION void act(Mask live, const Lane* observation, Lane*, Lane* outputs) {
    // A program picks its inputs at run time, so they go in slots, and the outputs follow them.
#if defined(NE_CUDA) && NE_WORKSPACE
    if (!live) return;  // a thread without a world has no workspace
    const WorkspaceSlots slots{workspace};
#else
    Scratch<Lane, INPUTS + OUTPUTS, Controllers> slots;
#endif
    NE_UNROLL for (int i = 0; i < INPUTS; i++) slots[i] = observation[i];
    NE_UNROLL for (int i = 0; i < OUTPUTS; i++) slots[INPUTS + i] = Lane{};
    for (int group = 0; group < LANES && group < distinct.count; group++) {
      NE_ROLLED for (int i = 0; i < OUTPUTS; i++) {
        const Lane output = output_of<Lane>(distinct.addresses[group], i, [&](int k) { return slots[k]; });
        slots[INPUTS + i] = select(distinct.lanes[group], output, slots[INPUTS + i]);
      }
    }
    NE_UNROLL for (int i = 0; i < OUTPUTS; i++) outputs[i] = slots[INPUTS + i];
  }
};

}  // namespace ne
