// What a fused task provides. Each header in envs/ defines, in namespace ne:
//
//   struct Task {
//     static constexpr int STATE;      floats that describe a world
//     static constexpr bool DISCRETE;  whether the action is one index (as a float) or a vector
//     static void observe(const Lane* state, Lane* observation);
//     static Outcome step(Lane* state, const Lane* action, Mask live);
//   };
//
// NE_MEASURES, defined before it, is how many numbers its measures have in all.
// An action may lie outside its space, and then acts as it does in the reference env.
// Lanes outside `live` hold leftovers. A task may skip work for them, and nothing reads them.
#pragma once
#include "maths.h"

namespace ne {

constexpr int MEASURES = NE_MEASURES;

struct Outcome {
  Lane reward;  // NaN if the simulation broke down
  Mask terminated = {};
  Lane measures[MEASURES + 1] = {};
};

}  // namespace ne
