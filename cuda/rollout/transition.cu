// One step of a fused task from given actions, for policies that run outside the kernel.
// The specialization includes a task (see rollout/task.h).
//
// A world that is only observed keeps its state, and has no reward, ending or measures. The results
// of a world that is skipped stay as they were.
#include "rollout/worlds.h"

namespace ne {

struct Arguments {
  float* states;                  // [worlds, Task::STATE], stepped in place
  const float* actions;           // [worlds, NE_ACTIONS]
  const unsigned char* commands;  // [worlds]
  float* observations;            // [worlds, OBSERVED], after the step
  float* rewards;                 // [worlds]
  bool* terminated;               // [worlds]
  float* measures;                // [worlds, MEASURES]
  float* contact_overflow;        // [worlds]; see Outcome
  float* workspace;               // see core/storage.h
  const int* assets;  // see rollout/task.h
};

NE_FUNCTION bool next_world(const Arguments& a, Work& work, Index& world) {
  while (work.next(world)) {
    if (a.commands[world] != SKIP) return true;
  }
  return false;
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  Workspace workspace(a.workspace, Worlds::WIDTH);
  Worlds pack(workspace);
  for (bool more = true; more;) {
    Lane action[NE_ACTIONS] = {};
    Index worlds[LANES];
    Mask taken{}, live{};
    for (int lane = 0; lane < LANES && (more = next_world(a, work, worlds[lane])); lane++) {
      set(taken, lane, true);
      set(live, lane, a.commands[worlds[lane]] == STEP);
      pack.load(lane, a.states + worlds[lane] * Task::STATE);
      NE_UNROLL for (int i = 0; i < NE_ACTIONS; i++) set(action[i], lane, a.actions[worlds[lane] * NE_ACTIONS + i]);
    }
    if (!any(taken)) return;

    Outcome outcome{};
    if (any(live)) outcome = pack.step(action, live, a.assets);
    for (int lane = 0; lane < LANES && get(taken, lane); lane++) {
      if (!get(live, lane)) pack.load(lane, a.states + worlds[lane] * Task::STATE);  // the step has left anything there
    }
    const Row observation = pack.observe();
    for (int lane = 0; lane < LANES && get(taken, lane); lane++) {
      const Index world = worlds[lane];
      const bool stepped = get(live, lane);
      write_row<Task::STATE>(a.states, world, pack.state.values, lane);
      write_row<OBSERVED>(a.observations, world, observation, lane);
      NE_UNROLL for (int i = 0; i < MEASURES; i++) {
        a.measures[world * MEASURES + i] = stepped ? get(outcome.measures[i], lane) : 0.f;
      }
      a.rewards[world] = stepped ? get(outcome.reward, lane) : 0.f;
      a.contact_overflow[world] = stepped ? get(outcome.contact_overflow, lane) : 0.f;
      a.terminated[world] = stepped && get(outcome.terminated, lane);
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
