// Adds a segment's steps to each world's episode, and takes every episode that broke out of the segment.
#include "rollout/segment.h"

namespace ne {

struct Arguments {
  const float* rewards;   // [steps, worlds]
  unsigned char* events;  // [steps, worlds]. Afterwards none is BROKE
  const double* counts;   // [COUNTS, worlds]
  double* new_counts;
  int worlds;
  int steps;
  int horizon;
};

// neuroevo/controllers/segment.py has the same. The last two are of this segment alone.
enum Count { RETURN, LENGTH, LAST_RETURN, LAST_LENGTH, STEPS, FAILURES, COUNTS };

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index world; work.next(world);) {
    double count[COUNTS] = {};
    for (int i = 0; i < STEPS; i++) count[i] = a.counts[i * a.worlds + world];
    int first = 0;  // the step at which this episode entered the segment
    for (int step = 0; step < a.steps; step++) {
      const Index row = Index(step) * a.worlds + world;
      const int event = a.events[row];
      count[STEPS] += event != IDLED;
      if (event == STEPPED || event == TERMINATED) count[RETURN] += a.rewards[row], count[LENGTH] += 1;
      if (event == STEPPED) continue;

      // A world's first episode may be cut short, so that the worlds do not all end together.
      const bool is_staggered = event == IDLED && !count[LAST_LENGTH] && count[LENGTH] < a.horizon;
      if (event == BROKE) {
        count[FAILURES] += 1;
        for (int earlier = first; earlier <= step; earlier++) a.events[Index(earlier) * a.worlds + world] = IDLED;
      } else if (count[LENGTH] && !is_staggered) {
        count[LAST_RETURN] = count[RETURN], count[LAST_LENGTH] = count[LENGTH];
      }
      if (is_staggered && count[LENGTH]) count[LAST_LENGTH] = -1;
      count[RETURN] = count[LENGTH] = 0;
      first = step + 1;
    }
    for (int i = 0; i < COUNTS; i++) a.new_counts[i * a.worlds + world] = count[i];
  }
}

}  // namespace ne

NE_ENTRY_POINT
