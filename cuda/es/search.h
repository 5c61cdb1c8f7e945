// One island's Gaussian, as an algorithm's `step` sees it. A step fills all three new arrays.
//
// Each step_*.h has an algorithm's step, and its `Island`: the settings and the schedule
// that the host gives it. The launcher reads that from the source, so keep one field per line.
#pragma once
#include "core/maths.h"
#include "core/warp.h"

namespace ne {

struct Search {
  Index genes, chunks;
  const float* sums;
  const float* center;
  const float* deviation;
  const double* memory;  // rows of `genes` values, which the algorithm names
  float* new_center;
  float* new_deviation;
  double* new_memory;

  // The weighted sum of a gene's noise z over the members, and that of z^2 - 1.
  NE_FUNCTION double first(Index gene) const { return over_chunks(gene); }
  NE_FUNCTION double second(Index gene) const { return over_chunks(genes + gene); }

  NE_FUNCTION double recall(int row, Index gene) const { return memory[row * genes + gene]; }
  NE_FUNCTION double& kept(int row, Index gene) const { return new_memory[row * genes + gene]; }

  NE_FUNCTION double over_chunks(Index place) const {
    double sum = 0;
    for (Index chunk = 0; chunk < chunks; chunk++) sum += sums[chunk * 2 * genes + place];
    return sum;
  }
};

NE_FUNCTION double growth(double exponent) { return exp(clip(float(exponent), -80.f, 80.f)); }

// Kingma and Ba (2015), with the moments in the memory's first two rows. Checkpoints hold them as
// float32, so they are rounded here. `*_weight` is the sum of the weights in each running mean.
NE_FUNCTION double adam(const Search& search, Index gene, double gradient, double momentum, double first_weight,
                        double second_weight) {
  const double first = float(momentum * search.recall(0, gene) + (1 - momentum) * gradient);
  const double second = float(0.999 * search.recall(1, gene) + 0.001 * gradient * gradient);
  search.kept(0, gene) = first;
  search.kept(1, gene) = second;
  return first / first_weight / (root(second / second_weight) + 1e-8);
}

}  // namespace ne
