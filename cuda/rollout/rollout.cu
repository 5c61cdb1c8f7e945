// Whole episodes, with controller and dynamics in one kernel.
// The specialization includes a task (see rollout/task.h) and controllers/network.h or controllers/formulas.h.
//
// A world is one episode of one member, and a lane runs one world. A lane whose world ends takes the
// next from the queue, so lanes stay full however uneven the episodes are. No operation mixes lanes:
// a world's result is the same in any lane, beside any neighbors, on any thread.
#include "rollout/moments.h"
#include "rollout/worlds.h"

namespace ne {

// Past 128 bytes, NVRTC makes longer code.
struct Arguments {
  const float* genomes;      // [members, GENES], or interleaved; see controllers/controller.h
  const int* groups;         // [members]: which shared genome, normalizer and start states
  const float* shared;       // [groups, SHARED_GENES]
  const float* scaling;      // [groups, 2, INPUTS]
  const float* bounds;       // [4, OUTPUTS]
  const float* initial_states;  // [groups, episodes, Task::STATE]
  double* returns;           // [worlds]; NaN where the world failed
  int* lengths;              // [worlds]
  bool* terminated;          // [worlds]: whether the task ended the episode, and not the horizon
  float* contact_overflow;   // [worlds], or empty unless MAY_OVERFLOW; see Outcome
  double* measures;          // [worlds, MEASURES]: their sums over the steps
  double* moments;           // [worlds, 2, INPUTS]: sums of (x - mean) and of its square
  float* finals;             // [worlds, INPUTS]: the observation after the last step; or null
  float* workspace;          // see core/storage.h
  const int* assets;         // see rollout/task.h
  int episodes;
  int horizon;
};

struct Pack {
  Worlds worlds;
  Moments moments;
  Lane memory[MEMORY + 1] = {};
  Lane total{}, compensation{}, measures[MEASURES + 1] = {};
  Lane contact_overflow{};  // of the last step, since an overflow ends the episode
  IntLane length{};
  Mask terminated{};

  NE_FUNCTION Pack(Workspace& workspace) : worlds(workspace), moments(workspace) {}
};

NE_FUNCTION void begin(const Arguments& a, Index world, Pack& pack, Controllers& controllers, int lane) {
  const Member member = find_member(a, world / a.episodes);
  const Index group = a.groups[world / a.episodes];
  controllers.assign(lane, member);
  pack.worlds.load(lane, a.initial_states + (group * a.episodes + world % a.episodes) * Task::STATE);
  for (int i = 0; i < MEMORY; i++) set(pack.memory[i], lane, 0.f);
  pack.moments.begin(lane, member.normalizer);
  NE_UNROLL for (int i = 0; i < MEASURES; i++) set(pack.measures[i], lane, 0.f);
  set(pack.total, lane, 0.f);
  set(pack.compensation, lane, 0.f);
  set(pack.length, lane, 0);
}

NE_FUNCTION void finish(const Arguments& a, Index world, const Pack& pack, int lane) {
  const float total = get(pack.total, lane);
  a.returns[world] = taint(total, total);
  NE_UNROLL for (int i = 0; i < MEASURES; i++) a.measures[world * MEASURES + i] = get(pack.measures[i], lane);
  a.lengths[world] = get(pack.length, lane);
  a.terminated[world] = get(pack.terminated, lane);
  if constexpr (MAY_OVERFLOW) a.contact_overflow[world] = get(pack.contact_overflow, lane);
  pack.moments.write(lane, a.moments + world * 2 * TRACKED);
}

NE_FUNCTION void observe_ends(const Arguments& a, const Index* worlds, Pack& pack, Mask over) {
  const Row observation = pack.worlds.observe();
  for (int lane = 0; lane < LANES; lane++) {
    if (get(over, lane)) write_row<INPUTS>(a.finals, worlds[lane], observation, lane);
  }
}

// One env step. Returns the lanes whose episodes are over.
NE_FUNCTION Mask advance(const Arguments& a, Pack& pack, Controllers& controllers, Mask live) {
  const Row observation = pack.worlds.observe();
  Lane outputs[OUTPUTS] = {}, tainted = tainted_by(observation, Lane{});
  pack.moments.add(observation);

  controllers.act(live, observation, pack.memory, outputs);
  NE_UNROLL for (int i = 0; i < OUTPUTS; i++) tainted = taint(tainted, outputs[i]);
  if constexpr (Task::DISCRETE) {  // the first of the largest outputs
    Lane largest = outputs[0], choice{};
    NE_UNROLL for (int i = 1; i < OUTPUTS; i++) {
      choice = select(outputs[i] > largest, float(i), choice);
      largest = max(largest, outputs[i]);
    }
    outputs[0] = choice;
  } else {
    NE_UNROLL for (int i = 0; i < OUTPUTS; i++) outputs[i] = to_action(outputs[i], a.bounds, i);
  }

  const Outcome outcome = pack.worlds.step(outputs, live, a.assets);
  // Kahan's summation keeps the return of a long episode accurate in float32.
  const Lane addend = (outcome.reward + tainted) - pack.compensation;
  const Lane total = pack.total + addend;
  pack.compensation = (total - pack.total) - addend;
  pack.total = total;
  NE_UNROLL for (int i = 0; i < MEASURES; i++) pack.measures[i] += outcome.measures[i];
  pack.length += 1;
  pack.terminated = outcome.terminated;
  if constexpr (MAY_OVERFLOW) pack.contact_overflow = outcome.contact_overflow;
  return outcome.terminated | (pack.length >= a.horizon) | (pack.compensation != pack.compensation);
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  Workspace workspace(a.workspace, Worlds::WIDTH + Moments::WIDTH + HAS_WORKSPACE * NE_WORKSPACE);
  Pack pack(workspace);
  Controllers controllers(workspace);
  Index worlds[LANES];
  Mask live{}, over{};
  for (bool more = true;;) {
    for (int lane = 0; lane < LANES; lane++) {
      if (get(live, lane) && !get(over, lane)) continue;
      if (get(live, lane)) finish(a, worlds[lane], pack, lane);
      more = more && work.next(worlds[lane]);
      set(live, lane, more);
      if (more) begin(a, worlds[lane], pack, controllers, lane);
    }
    if (!any_in_block(live)) return;
    controllers.regroup(live);
    // Threads that share a barrier must take the same path, so they all come round after every step.
    do over = advance(a, pack, controllers, live) & live;
    while (!BARRIERS && !any(over));
    if (a.finals && any(over)) observe_ends(a, worlds, pack, over);
  }
}

}  // namespace ne

NE_ENTRY_POINT
