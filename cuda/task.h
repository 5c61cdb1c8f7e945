// What a fused task provides. Each header in envs/ defines, in namespace ne:
//
//   struct Task {
//     static constexpr int STATE;      floats that describe a world
//     static constexpr bool DISCRETE;  whether the action is one index (as a float) or a vector
//     static void observe(const Lane* state, Lane* observation);
//     static Outcome step(Lane* state, const Lane* action, Mask live);
//   };
//
// Lanes outside `live` hold leftovers. A task may skip work for them, and nothing reads them.
#pragma once
#include "maths.h"

namespace ne {

struct Outcome {
  Lane reward;  // NaN if the simulation broke down
  Mask terminated = {};
  Lane bonus = {};  // the part of the reward that is paid for staying alive
};

}  // namespace ne
