// A whole segment of experience in one launch: the policy, its noise, the physics and the restarts.
// The specialization includes a task (see rollout/task.h) and controllers/network.h.
//
// A lane runs one world for all of the segment. A world whose episode has ended restarts from a random
// row of `initial_states`. After a time limit it first idles for one row, which holds its last observation.
#include "rollout/exploration.h"
#include "rollout/worlds.h"

namespace ne {

struct Arguments {
  const float* genome;          // [GENES]
  const float* log_std;         // [OUTPUTS]
  const float* scaling;         // [2, INPUTS]
  const float* bounds;          // [4, OUTPUTS]
  const float* initial_states;  // [initial_count, Task::STATE]
  const float* states;          // [worlds, Task::STATE]
  const int* lengths;           // [worlds]: the steps of each one's episode so far
  float* new_states;
  int* new_lengths;
  float* observations;          // [steps + 1, worlds, OBSERVED]
  float* samples;               // [steps, worlds, OUTPUTS]
  float* log_probabilities;     // [steps, worlds]
  float* rewards;               // [steps, worlds]
  unsigned char* events;        // [steps, worlds]
  float* contact_overflow;      // [worlds]; see Outcome
  float* workspace;             // see core/storage.h
  Index key;
  Index restart_key;
  int initial_count;
  int worlds;
  int steps;
  int horizon;
  const int* assets;  // see rollout/task.h
};

NE_FUNCTION void to_actions(const float* bounds, const Lane* sample, Lane* action) {
  if constexpr (Task::DISCRETE) {
    action[0] = Lane{};
    NE_UNROLL for (int i = 1; i < OUTPUTS; i++) action[0] = fma(sample[i], float(i), action[0]);
  } else {
    NE_UNROLL for (int i = 0; i < OUTPUTS; i++) action[i] = to_action(sample[i], bounds, i);
  }
}

// Runs the first `count` lanes. Under barriers a thread with no world comes along too.
NE_FUNCTION void collect(const Arguments& a, IntLane world, int count) {
  Workspace workspace(a.workspace, Worlds::WIDTH);
  Worlds pack(workspace);
  IntLane length = IntLane{} + a.horizon;
  Lane overflow{};
  for (int lane = 0; lane < count; lane++) {
    pack.load(lane, a.states + Index(get(world, lane)) * Task::STATE);
    set(length, lane, a.lengths[get(world, lane)]);
  }
  NE_ROLLED for (int step = 0; step <= a.steps; step++) {
    const Index first_row = Index(step) * a.worlds;
    const Row observation = pack.observe();
    for (int lane = 0; lane < count; lane++) write_row<OBSERVED>(a.observations, first_row + get(world, lane), observation, lane);
    if (step == a.steps) break;

    const Mask live = length < a.horizon;
    Lane sample[OUTPUTS], action[OUTPUTS];
    const Lane log_probability = explore(a, observation, world, step, sample);
    to_actions(a.bounds, sample, action);
    const Outcome outcome = pack.step(action, live, a.assets);
    const Lane reward = tainted_by(pack.observe(), taint(taint(outcome.reward, outcome.reward), log_probability));
    if constexpr (MAY_OVERFLOW) overflow = select(live, max(overflow, outcome.contact_overflow), overflow);

    for (int lane = 0; lane < count; lane++) {
      const Index row = first_row + get(world, lane);
      Event event = get(outcome.terminated, lane) ? TERMINATED : STEPPED;
      if (get(reward, lane) != get(reward, lane)) event = BROKE;
      if (!get(live, lane)) event = IDLED;
      write_row<OUTPUTS>(a.samples, row, sample, lane);
      a.log_probabilities[row] = get(log_probability, lane);
      a.rewards[row] = get(reward, lane);
      a.events[row] = event;
      set(length, lane, event == STEPPED ? get(length, lane) + 1 : 0);
      if (event == STEPPED) continue;
      Stream stream{a.restart_key, unsigned(get(world, lane)), unsigned(step)};
      pack.load(lane, a.initial_states + stream.pick(a.initial_count) * Task::STATE);
    }
  }
  for (int lane = 0; lane < count; lane++) {
    write_row<Task::STATE>(a.new_states, get(world, lane), pack.state.values, lane);
    a.new_lengths[get(world, lane)] = get(length, lane);
    a.contact_overflow[get(world, lane)] = get(overflow, lane);
  }
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (bool more = true;;) {
    IntLane world{};
    int count = 0;
    for (Index next; count < LANES && (more = more && work.next(next));) set(world, count++, int(next));
    if (!any_in_block((IntLane{} + count) > 0)) return;
    collect(a, world, count);
  }
}

}  // namespace ne

NE_ENTRY_POINT
