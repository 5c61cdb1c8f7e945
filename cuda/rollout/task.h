// What a fused task provides. evaluation/fused/tracing.py writes, in namespace ne:
//
//   struct Task {
//     static constexpr int STATE;      floats that describe a world
//     static constexpr bool DISCRETE;  whether the action is one index (as a float) or a vector
//     static void observe(Row state, Row observation);
//     static Outcome step(Row state, const Lane* action, Mask live, const int* assets);
//   };
//
// NE_OBSERVED and NE_MEASURES, defined before it, are how many numbers its observation and its measures have.
// NE_STATE_ENDS_IN_OBSERVATION says that `observe` only copies the state's last values.
// `assets` are a MuJoCo model's hulls and heights, for the functions of collision/calls.h.
// An action may lie outside its space, and then acts as it does in the reference env.
// Lanes outside `live` hold leftovers. A task may skip work for them, and nothing reads them.
// A step may call `barrier`, if it does so equally often for every world, live or not.
#pragma once
#include "core/maths.h"
#include "core/storage.h"

namespace ne {

constexpr int OBSERVED = NE_OBSERVED;  // under PPO: the policy's INPUTS, then those that only the critic sees
constexpr bool WIDE_WORLD = OBSERVED > MOST_UNROLLED_INPUTS;
using Row = Storage<1, HAS_WORKSPACE && WIDE_WORLD>::Pointer;

constexpr int MEASURES = NE_MEASURES;
#ifdef NE_MAY_OVERFLOW
constexpr bool MAY_OVERFLOW = true;
#else
constexpr bool MAY_OVERFLOW = false;
#endif

struct Outcome {
  Lane reward;  // NaN if the simulation broke down
  Mask terminated = {};
  Lane measures[MEASURES + 1] = {};
  Lane contact_overflow = {};  // 0, or the code of a pair of geoms that found no slot
};

NE_FUNCTION BitLane scrambled(BitLane x) {
  x = (x ^ (x >> 16)) * 0x21f0aaadu;
  x = (x ^ (x >> 15)) * 0x735a2d97u;
  return x ^ (x >> 15);
}

// A task's random number, strictly inside (0, 1). The operands are whole numbers below 2^24.
// The other engines get the same one from neuroevo/tasks/keys.py.
NE_FUNCTION Lane keyed_uniform(Lane key, Lane step, float index) {
  const BitLane of_step = scrambled(scrambled((BitLane)to_int(key)) + (BitLane)to_int(step));
  return (to_float((IntLane)(scrambled(of_step + unsigned(index)) >> 9)) + 0.5f) * (1.f / 8388608.f);
}

// A long step's code does not fit a multiprocessor's instruction cache. Warps that stay together
// share each fetch, so under NE_BARRIERS a block's threads wait for one another along the way.
// None may leave before the rest: a thread that has no world still reaches each barrier, and does no work.
#if defined(NE_CUDA) && defined(NE_BARRIERS)

constexpr bool BARRIERS = true;

// Waits for the block. Gives whether this thread has work to do before the next barrier.
NE_FUNCTION bool barrier(Mask live) {
  __syncthreads();
  return live;
}

NE_FUNCTION bool any_in_block(Mask mask) { return __syncthreads_or(mask); }

#else

constexpr bool BARRIERS = false;

NE_FUNCTION bool barrier(Mask) { return true; }
NE_FUNCTION bool any_in_block(Mask mask) { return any(mask); }

#endif

}  // namespace ne
