// CMA-ES (Hansen's tutorial, 2016) with a diagonal covariance C (Ros and Hansen, 2008).
// A member's step is y = sqrt(C) z, and the weights sum to one.
#include "es/search.h"

namespace ne {

struct Island {
  double mass;
  double c_sigma;
  double damping;
  double c_path;
  double c_one;
  double c_mu;
  double expected_length;
  double steady_length;
};

enum Memory { SIGMA, SIGMA_PATH, PATH, COVARIANCE, REMEMBERED };  // every gene has a copy of sigma

NE_FUNCTION void step(const Island& island, const Search& search, const Warp& warp) {
  // If all the members tie, their weights are zero, and nothing has been learned.
  const auto has_weight = [&](Index gene) { return double(search.first(gene) != 0 || search.second(gene) != 0); };
  if (warp.largest(search.genes, has_weight) == 0) {
    warp.each(search.genes, [&](Index gene) {
      search.new_center[gene] = search.center[gene];
      search.new_deviation[gene] = search.deviation[gene];
      for (int row = 0; row < REMEMBERED; row++) search.kept(row, gene) = search.recall(row, gene);
    });
    return;
  }

  const double c_sigma = island.c_sigma;
  const double sigma_gain = root(c_sigma * (2 - c_sigma) * island.mass);
  const double squared_length = warp.sum(search.genes, [&](Index gene) {
    const double path = (1 - c_sigma) * search.recall(SIGMA_PATH, gene) + sigma_gain * search.first(gene);
    search.kept(SIGMA_PATH, gene) = path;
    return path * path;
  });
  const double length = root(squared_length) / island.expected_length;
  const double sigma = search.recall(SIGMA, 0);
  const double new_sigma = sigma * growth(c_sigma / island.damping * (length - 1));

  const double steady = length < island.steady_length;  // h_sigma
  const double c_path = island.c_path;
  const double path_gain = root(c_path * (2 - c_path) * island.mass);
  const double kept = 1 - island.c_one - island.c_mu + island.c_one * (1 - steady) * c_path * (2 - c_path);
  warp.each(search.genes, [&](Index gene) {
    const double variance = search.recall(COVARIANCE, gene);
    const double mean_step = root(variance) * search.first(gene);
    const double path = (1 - c_path) * search.recall(PATH, gene) + steady * path_gain * mean_step;
    const double rank_mu = variance * larger(search.second(gene) + 1, 0);
    const double new_variance = kept * variance + island.c_one * path * path + island.c_mu * rank_mu;
    search.kept(SIGMA, gene) = new_sigma;
    search.kept(PATH, gene) = path;
    search.kept(COVARIANCE, gene) = new_variance;
    search.new_center[gene] = float(search.center[gene] + sigma * mean_step);
    search.new_deviation[gene] = float(new_sigma * root(new_variance));
  });
}

}  // namespace ne
