// Counter-based random numbers: Threefry-2x32 with 20 rounds (Salmon et al., SC 2011).
// A draw is a pure function of a 64-bit key and two counters, so no thread holds generator state.
#pragma once
#include "maths.h"

namespace ne {

template <int DISTANCE, class U>
NE_FUNCTION void mix(U& a, U& b) {
  a += b;
  b = ((b << DISTANCE) | (b >> (32 - DISTANCE))) ^ a;
}

// Replaces the counters (a, b) by random bits.
template <class U>
NE_FUNCTION void threefry(Index key, U& a, U& b) {
  const unsigned low = unsigned(key), high = unsigned(key >> 32);
  const unsigned schedule[3] = {low, high, low ^ high ^ 0x1bd11bdau};
  a += schedule[0];
  b += schedule[1];
  NE_UNROLL for (unsigned group = 1; group <= 5; group++) {
    if (group % 2) {
      mix<13>(a, b), mix<15>(a, b), mix<26>(a, b), mix<6>(a, b);
    } else {
      mix<17>(a, b), mix<29>(a, b), mix<16>(a, b), mix<24>(a, b);
    }
    a += schedule[group % 3];
    b += schedule[(group + 1) % 3] + group;
  }
}

// Uniform on a grid of 2^23 points strictly inside (0, 1).
template <class I, class U>
NE_FUNCTION auto unit_interval(U random_bits) {
  return (to_float((I)(random_bits >> 9)) + 0.5f) * (1.f / 8388608.f);
}

// Successive uniform draws for one row of work.
struct Stream {
  Index key;
  unsigned row, drawn;

  NE_FUNCTION float uniform() {
    unsigned a = row, b = drawn++;
    threefry(key, a, b);
    return unit_interval<int>(a);
  }

  // In [0, count).
  NE_FUNCTION int below(int count) {
    const int index = int(uniform() * float(count));
    return index < count ? index : count - 1;
  }
};

}  // namespace ne
