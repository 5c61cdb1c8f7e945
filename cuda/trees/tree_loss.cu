// Each member's mean squared error, from the sums that trees/tree_data.cu left for its outputs and chunks.
#include "core/platform.h"

namespace ne {

struct Arguments {
  const double* sums;  // [members, parts]
  float* losses;       // [members]
  Index parts;
  Index terms;         // how many squares a member's sums hold in all
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index member; work.next(member);) {
    double total = 0;
    for (Index part = 0; part < a.parts; part++) total += a.sums[member * a.parts + part];
    a.losses[member] = float(total / double(a.terms));
  }
}

}  // namespace ne

NE_ENTRY_POINT
