// Sums over one island that add in the same order on every back end, whatever else is in the batch.
//
// A `Warp` is 32 threads on CUDA and one on the CPU, and a kernel has WARP_SIZE items for each warp.
// Either way there are 32 partial results, each over every 32nd term, which are then combined in pairs.
#pragma once
#include "scoring/scores.h"

namespace ne {

#ifdef NE_CUDA
constexpr int WARP_SIZE = 32;
NE_FUNCTION double root(double x) { return ::sqrt(x); }
#else
constexpr int WARP_SIZE = 1;
NE_FUNCTION double root(double x) { return __builtin_sqrt(x); }
#endif

struct Warp {
  Index index;  // among the warps
  int rank;     // of this thread in its warp

  NE_FUNCTION explicit Warp(Index item) : index(item / WARP_SIZE), rank(int(item % WARP_SIZE)) {}

  // Every method gives the same i to the same thread, which may read back what it wrote for that i.
  template <class Visit>
  NE_FUNCTION void each(Index count, Visit visit) const {
    for (Index i = rank; i < count; i += WARP_SIZE) visit(i);
  }

  template <class Term>
  NE_FUNCTION double sum(Index count, Term term) const {
    return combined(count, term, 0., [](double a, double b) { return a + b; });
  }

  template <class Term>
  NE_FUNCTION double largest(Index count, Term term) const {
    return combined(count, term, failure(), [](double a, double b) { return larger(a, b); });
  }

  template <class Term, class Combine>
  NE_FUNCTION double combined(Index count, Term term, double nothing, Combine combine) const {
#ifdef NE_CUDA
    double result = nothing;
    each(count, [&](Index i) { result = combine(result, term(i)); });
    for (int distance = 16; distance > 0; distance /= 2) {
      result = combine(result, __shfl_xor_sync(0xffffffffu, result, distance));
    }
    return result;
#else
    double partial[32];
    for (double& result : partial) result = nothing;
    each(count, [&](Index i) { partial[i % 32] = combine(partial[i % 32], term(i)); });
    for (int distance = 16; distance > 0; distance /= 2) {
      for (int i = 0; i < distance; i++) partial[i] = combine(partial[i], partial[i + distance]);
    }
    return partial[0];
#endif
  }
};

}  // namespace ne
