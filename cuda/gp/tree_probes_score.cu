// A probe's fitness counts only if it differs from its island's champion in nothing but constants.
#include "gp/tuning.h"

namespace ne {

struct Arguments {
  const Island* islands;
  const int* groups;                // [members]: each one's island
  const double* fitness;            // [members]
  const unsigned char* kinds;       // [members, member_nodes]
  const float* values;
  const unsigned char* best_kinds;  // [islands, candidates, member_nodes], the champion first
  const float* best_values;
  double* counted;                  // [members]: the fitness, or else a failure
  int candidates;
  int member_nodes;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index member; work.next(member);) {
    const Index slot = a.groups[member];
    const Index probe = member * a.member_nodes;
    const Index best = slot * a.candidates * a.member_nodes;
    bool alike = member >= a.islands[slot].first_probe;
    for (int node = 0; alike && node < a.member_nodes; node++) {
      const int kind = a.kinds[probe + node];
      alike = kind == a.best_kinds[best + node] && (kind == CONSTANT || a.values[probe + node] == a.best_values[best + node]);
    }
    a.counted[member] = alike ? a.fitness[member] : failure();
  }
}

}  // namespace ne

NE_ENTRY_POINT
