// Adds one step of a lock-step simulator to the totals of its live worlds, and ends those that are over.
#include "core/platform.h"

namespace ne {

struct Arguments {
  const double* signals;  // [worlds, width]: the reward, whether it ended, then the measures
  unsigned char* status;  // [worlds]
  bool* live;             // [worlds]: whether the status is LIVE afterwards
  double* totals;         // [worlds, width]: the return, the steps, then the sums of the measures
  int width;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index world; work.next(world);) {
    if (a.status[world] == LIVE) {
      const double* signals = a.signals + world * a.width;
      double* totals = a.totals + world * a.width;
      totals[0] += signals[0];
      totals[1] += 1;
      for (int i = 2; i < a.width; i++) totals[i] += signals[i];
      if (signals[1] != 0) a.status[world] = ENDED;
      if (totals[0] - totals[0] != 0) a.status[world] = FAILED;  // not finite
    }
    a.live[world] = a.status[world] == LIVE;
  }
}

}  // namespace ne

NE_ENTRY_POINT
