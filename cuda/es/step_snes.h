// Separable natural evolution strategies (Wierstra et al., 2014, Algorithm 6).
#include "es/search.h"

namespace ne {

struct Island {
  double learning_rate;
  double sigma_learning_rate;
};

NE_FUNCTION void step(const Island& island, const Search& search, const Warp& warp) {
  warp.each(search.genes, [&](Index gene) {
    const double sigma = search.deviation[gene];
    search.new_center[gene] = float(search.center[gene] + island.learning_rate * sigma * search.first(gene));
    search.new_deviation[gene] = float(sigma * growth(island.sigma_learning_rate / 2 * search.second(gene)));
  });
}

}  // namespace ne
