// OpenAI-ES (Salimans et al., 2017), with Adam and weight decay.
#include "es/search.h"

namespace ne {

struct Island {
  double population;
  double learning_rate;
  double weight_decay;
  double first_weight;
  double second_weight;
  float next_sigma;
};

NE_FUNCTION void step(const Island& island, const Search& search, const Warp& warp) {
  warp.each(search.genes, [&](Index gene) {
    const double gradient = search.first(gene) / (island.population * search.deviation[gene]);  // sum(F z) / (n sigma)
    const double direction = adam(search, gene, gradient, 0.9, island.first_weight, island.second_weight);
    const double shrunk = search.center[gene] * (1 - island.learning_rate * island.weight_decay);
    search.new_center[gene] = float(shrunk + island.learning_rate * direction);
    search.new_deviation[gene] = island.next_sigma;
  });
}

}  // namespace ne
