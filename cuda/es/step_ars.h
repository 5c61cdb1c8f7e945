// Augmented Random Search. Its weights come from es/ars_weights.cu.
#include "es/search.h"

namespace ne {

struct Island {
  double learning_rate;
  float next_sigma;
};

NE_FUNCTION void step(const Island& island, const Search& search, const Warp& warp) {
  warp.each(search.genes, [&](Index gene) {
    search.new_center[gene] = float(search.center[gene] + island.learning_rate * search.first(gene));
    search.new_deviation[gene] = island.next_sigma;
  });
}

}  // namespace ne
