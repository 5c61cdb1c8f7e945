// The states of a pack of worlds, and their observations. It follows a task's source.
#pragma once
#include "rollout/task.h"

namespace ne {

// Copies one lane of some values into a row of [rows, WIDTH].
template <int WIDTH, class Values>
NE_FUNCTION void write_row(float* rows, Index row, Values values, int lane) {
  repeat<WIDTH, !WIDE_WORLD>([&](int i) __attribute__((always_inline)) { rows[row * WIDTH + i] = get(values[i], lane); });
}

// Returns NaN in the lanes whose observation is not finite, and `value` in the others.
NE_FUNCTION Lane tainted_by(Row observation, Lane value) {
  repeat<OBSERVED, !WIDE_WORLD>([&](int i) __attribute__((always_inline)) { value = taint<Lane>(value, observation[i]); });
  return value;
}

struct Worlds {
#ifdef NE_STATE_ENDS_IN_OBSERVATION
  static constexpr bool READS_IN_PLACE = true;
#else
  static constexpr bool READS_IN_PLACE = false;
#endif

  Storage<Task::STATE, HAS_WORKSPACE && WIDE_WORLD> state;
  Storage<READS_IN_PLACE ? 0 : OBSERVED, HAS_WORKSPACE && WIDE_WORLD> observation;
  static constexpr int WIDTH = decltype(state)::WIDTH + decltype(observation)::WIDTH;

  NE_FUNCTION Worlds(Workspace& workspace) : state(workspace), observation(workspace) {}

  NE_FUNCTION void load(int lane, const float* row) {
    repeat<Task::STATE, !WIDE_WORLD>([&](int i) __attribute__((always_inline)) { set(state.values[i], lane, row[i]); });
  }

  NE_FUNCTION Row observe() {
    if constexpr (READS_IN_PLACE) return state.values + (Task::STATE - OBSERVED);
    Task::observe(state.values, observation.values);
    return observation.values;
  }

  NE_FUNCTION Outcome step(const Lane* action, Mask live, const int* assets) {
    return Task::step(state.values, action, live, assets);
  }
};

}  // namespace ne
