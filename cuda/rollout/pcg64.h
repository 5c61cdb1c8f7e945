// NumPy's generator, which is Gymnasium's too: a SeedSequence that seeds PCG64 (O'Neill, 2014).
#pragma once
#include "core/platform.h"

namespace ne {

using Word = unsigned long long;

// A hash whose multiplier changes with every use.
struct Hash {
  unsigned multiplier, factor;

  NE_FUNCTION unsigned operator()(unsigned value) {
    value ^= multiplier;
    multiplier *= factor;
    value *= multiplier;
    return value ^ value >> 16;
  }
};

// The four words of SeedSequence(seed).generate_state(4, uint64).
NE_FUNCTION void expand(Word seed, Word* words) {
  Hash hash{0x43b0d7e5u, 0x931e8875u};
  unsigned pool[4] = {unsigned(seed), unsigned(seed >> 32), 0, 0};
  NE_UNROLL for (int i = 0; i < 4; i++) pool[i] = hash(pool[i]);
  NE_UNROLL for (int from = 0; from < 4; from++) {
    NE_UNROLL for (int to = 0; to < 4; to++) {
      if (to == from) continue;
      const unsigned mixed = 0xca01f9ddu * pool[to] - 0x4973f715u * hash(pool[from]);
      pool[to] = mixed ^ mixed >> 16;
    }
  }
  Hash output{0x8b51f9ddu, 0x58f38dedu};
  NE_UNROLL for (int i = 0; i < 4; i++) {
    const Word low = output(pool[2 * i % 4]);
    words[i] = low | Word(output(pool[(2 * i + 1) % 4])) << 32;
  }
}

// An integer of 128 bits that wraps around. NVRTC has none of its own by default.
struct Wide {
  Word high, low;
};

NE_FUNCTION Wide operator+(Wide a, Wide b) {
  const Word low = a.low + b.low;
  return {a.high + b.high + (low < a.low), low};
}

NE_FUNCTION Wide operator*(Wide a, Wide b) {
  const Word a0 = unsigned(a.low);
  const Word a1 = a.low >> 32;
  const Word b0 = unsigned(b.low);
  const Word b1 = b.low >> 32;
  const Word middle = a1 * b0 + (a0 * b0 >> 32);
  const Word carried = a1 * b1 + (middle >> 32) + ((a0 * b1 + unsigned(middle)) >> 32);
  return {carried + a.high * b.low + a.low * b.high, a.low * b.low};
}

struct Generator {
  Wide state, increment;

  NE_FUNCTION void seed(Word seed) {
    Word words[4];
    expand(seed, words);
    increment = {words[2] << 1 | words[3] >> 63, words[3] << 1 | 1};
    state = increment + Wide{words[0], words[1]};
    advance();
  }

  NE_FUNCTION void advance() { state = state * Wide{0x2360ed051fc65da4ull, 0x4385df649fccf645ull} + increment; }

  // In [0, 1), from 53 random bits.
  NE_FUNCTION double uniform() {
    advance();
    const Word folded = state.high ^ state.low;
    const int rotation = int(state.high >> 58);
    const Word random_bits = folded >> rotation | folded << (-rotation & 63);
    return double(Index(random_bits >> 11)) * (1.0 / 9007199254740992.0);
  }

  // `ranges` is [count, 2]: each value's low and high. A fixed value takes no draw.
  NE_FUNCTION void draw_state(const double* ranges, int count, float* values) {
    for (int i = 0; i < count; i++) {
      const double low = ranges[2 * i], high = ranges[2 * i + 1];
      values[i] = float(low < high ? low + (high - low) * uniform() : low);
    }
  }
};

}  // namespace ne
