// Starts new episodes in the envs of a mask, each from its own generator, as Gymnasium's reset would.
#include "rollout/pcg64.h"

namespace ne {

struct Arguments {
  const bool* restarting;   // [envs]
  const double* ranges;     // [state, 2]: low and high
  Index* generators;        // [envs, 4]: the high and low words of the state, then of the increment
  float* states;            // [envs, state]
  unsigned char* commands;  // [envs]: for the next transition
  int state;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index env; work.next(env);) {
    if (!a.restarting[env]) continue;
    Index* words = a.generators + 4 * env;
    Generator generator{{Word(words[0]), Word(words[1])}, {Word(words[2]), Word(words[3])}};
    generator.draw_state(a.ranges, a.state, a.states + env * a.state);
    words[0] = Index(generator.state.high), words[1] = Index(generator.state.low);
    a.commands[env] = OBSERVE;
  }
}

}  // namespace ne

NE_ENTRY_POINT
