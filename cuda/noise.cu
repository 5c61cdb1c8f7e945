// Fills an array with uniform or standard normal draws. Elements 2i and 2i + 1 come from counter i.
#include "random.h"

namespace ne {

struct Arguments {
  float* values;
  Index size;
  Index key;
  int normal;
};

// One item is NE_PAIRS pairs: whole vectors on the CPU, one pair a thread on CUDA.
NE_FUNCTION void run(const Arguments& arguments, Work& work) {
  for (Index item; work.next(item);) {
    for (Index first = item * NE_PAIRS; first < (item + 1) * NE_PAIRS; first += LANES) {
      IntLane offsets{};
      NE_UNROLL for (int lane = 0; lane < LANES; lane++) set(offsets, lane, lane);
      BitLane a = (BitLane)offsets + unsigned(first), b = BitLane{} + unsigned(first >> 32);
      threefry(arguments.key, a, b);
      Lane even = unit_interval<IntLane>(a), odd = unit_interval<IntLane>(b);
      if (arguments.normal) {  // Box-Muller
        const Lane radius = sqrt(-2.f * log(even));
        sincos(2.f * PI * odd, even, odd);
        even *= radius;
        odd *= radius;
      }
      for (int lane = 0; lane < LANES; lane++) {
        const Index element = 2 * (first + lane);
        if (element < arguments.size) arguments.values[element] = get(even, lane);
        if (element + 1 < arguments.size) arguments.values[element + 1] = get(odd, lane);
      }
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
