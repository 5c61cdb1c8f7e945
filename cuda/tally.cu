// Adds one step of a lock-step simulator to the totals of its live worlds, and ends those that are over.
#include "platform.h"

namespace ne {

struct Arguments {
  const double* signals;  // [3, worlds]: rewards, endings, survival bonuses
  unsigned char* status;  // [worlds]
  bool* live;             // [worlds]: whether the status is LIVE afterwards
  double* totals;         // [3, worlds]: returns, steps, survival bonuses
  Index worlds;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index world; work.next(world);) {
    if (a.status[world] == LIVE) {
      const double total = a.totals[world] += a.signals[world];
      a.totals[a.worlds + world] += 1;
      a.totals[2 * a.worlds + world] += a.signals[2 * a.worlds + world];
      if (a.signals[a.worlds + world] != 0) a.status[world] = ENDED;
      if (total - total != 0) a.status[world] = FAILED;  // not finite
    }
    a.live[world] = a.status[world] == LIVE;
  }
}

}  // namespace ne

NE_ENTRY_POINT
