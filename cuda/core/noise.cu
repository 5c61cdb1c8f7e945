// Fills an array with uniform or standard normal draws.
#include "core/random.h"

namespace ne {

struct Arguments {
  float* values;
  Index size;
  Index key;
  int normal;
};

// One item is NE_PAIRS pairs: whole vectors on the CPU, one pair per thread on CUDA.
NE_FUNCTION void run(const Arguments& arguments, Work& work) {
  for (Index item; work.next(item);) {
    float drawn[2 * NE_PAIRS];
    draw_pairs<NE_PAIRS>(arguments.key, item * NE_PAIRS, arguments.normal, drawn);
    for (int i = 0; i < 2 * NE_PAIRS; i++) {
      const Index element = item * 2 * NE_PAIRS + i;
      if (element < arguments.size) arguments.values[element] = drawn[i];
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
