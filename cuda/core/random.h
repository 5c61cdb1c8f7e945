// Counter-based random numbers: Threefry-2x32 with 20 rounds (Salmon et al., SC 2011).
// A draw is a pure function of a 64-bit key and two counters, so no thread holds generator state.
#pragma once
#include "core/maths.h"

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

NE_FUNCTION BitLane lane_numbers() {
  IntLane numbers{};
  NE_UNROLL for (int lane = 0; lane < LANES; lane++) set(numbers, lane, lane);
  return (BitLane)numbers;
}

// Box and Muller's two standard normal draws, in place of two uniform ones.
template <class V>
NE_FUNCTION void make_normal(V& first, V& second) {
  const V radius = sqrt(-2.f * log(first));
  sincos(2.f * PI * second, first, second);
  first *= radius;
  second *= radius;
}

// The elements of a key's endless array that PAIRS counters make, from the counter `first` on.
// Elements 2i and 2i + 1 come from counter i.
template <int PAIRS>
NE_FUNCTION void draw_pairs(Index key, Index first, bool normal, float* elements) {
  for (int pair = 0; pair < PAIRS; pair += LANES) {
    BitLane a = lane_numbers() + unsigned(first + pair);
    BitLane b = BitLane{} + unsigned((first + pair) >> 32);
    threefry(key, a, b);
    Lane even = unit_interval<IntLane>(a), odd = unit_interval<IntLane>(b);
    if (normal) make_normal(even, odd);
    for (int lane = 0; lane < LANES; lane++) {
      elements[2 * (pair + lane)] = get(even, lane);
      elements[2 * (pair + lane) + 1] = get(odd, lane);
    }
  }
}

// Successive draws for one row of work.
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

  // In [0, count), from all 32 bits, for counts that may be large.
  NE_FUNCTION Index pick(Index count) {
    unsigned a = row, b = drawn++;
    threefry(key, a, b);
    return Index((unsigned long long)a * (unsigned long long)count >> 32);
  }

  NE_FUNCTION float normal() {
    float first = uniform(), second = uniform();
    make_normal(first, second);
    return first;
  }
};

// A generation of a genetic algorithm has one key. Each purpose has its own 2^24 draws for each row.
enum Purpose { SELECTING, CHOOSING_TREES, CHANGING, PROBING, REGROWING };

NE_FUNCTION Stream stream_for(Purpose purpose, Index key, Index row) {
  return {key, unsigned(row), unsigned(purpose) << 24};
}

}  // namespace ne
