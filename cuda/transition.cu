// One step of a fused task from given states and actions, to compare it with its reference.
// The specialization includes a task (see task.h).

namespace ne {

struct Arguments {
  const float* states;   // [worlds, Task::STATE]
  const float* actions;  // [worlds, NE_ACTIONS]
  float* next_states;    // [worlds, Task::STATE]
  float* observations;   // [worlds, NE_INPUTS], after the step
  float* rewards;        // [worlds]
  bool* terminated;      // [worlds]
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (bool more = true; more;) {
    Lane state[Task::STATE] = {}, action[NE_ACTIONS] = {}, observation[NE_INPUTS];
    Index worlds[LANES];
    Mask live{};
    for (int lane = 0; lane < LANES && (more = work.next(worlds[lane])); lane++) {
      set(live, lane, true);
      for (int i = 0; i < Task::STATE; i++) set(state[i], lane, a.states[worlds[lane] * Task::STATE + i]);
      for (int i = 0; i < NE_ACTIONS; i++) set(action[i], lane, a.actions[worlds[lane] * NE_ACTIONS + i]);
    }
    if (!any(live)) return;
    const Outcome outcome = Task::step(state, action, live);
    Task::observe(state, observation);
    for (int lane = 0; lane < LANES && get(live, lane); lane++) {
      const Index world = worlds[lane];
      for (int i = 0; i < Task::STATE; i++) a.next_states[world * Task::STATE + i] = get(state[i], lane);
      for (int i = 0; i < NE_INPUTS; i++) a.observations[world * NE_INPUTS + i] = get(observation[i], lane);
      a.rewards[world] = get(outcome.reward, lane);
      a.terminated[world] = get(outcome.terminated, lane);
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
