// PGPE (Sehnke et al., 2010). With e = sigma z, a pair gives e (r+ - r-) / 2 for the center, and for
// sigma (e^2 - sigma^2) / sigma ((r+ + r-) / 2 - baseline). Centered ranks have a baseline of 0.
#include "es/search.h"

namespace ne {

struct Island {
  double population;
  double learning_rate;
  double max_speed;
  double momentum;
  double sigma_learning_rate;
  double max_sigma_change;
  double weight_decay;
  double first_weight;
  double second_weight;
  bool uses_adam;
};

NE_FUNCTION void step(const Island& island, const Search& search, const Warp& warp) {
  const auto gradient = [&](Index gene) { return search.first(gene) * search.deviation[gene] / island.population; };
  const auto move = [&](Index gene, double distance) {
    search.new_center[gene] = float(search.center[gene] * (1 - island.learning_rate * island.weight_decay) + distance);
  };

  if (island.uses_adam) {
    warp.each(search.genes, [&](Index gene) {
      const double direction = adam(search, gene, gradient(gene), island.momentum, island.first_weight, island.second_weight);
      move(gene, island.learning_rate * direction);
    });
  } else {  // ClipUp (Toklu, Liskowski and Srivastava, 2020): momentum on the direction, with a speed limit
    const double length = root(warp.sum(search.genes, [&](Index gene) {
      const double slope = search.kept(0, gene) = gradient(gene);
      return slope * slope;
    }));
    const double push = island.learning_rate / larger(length, 1e-30);
    const double speed = root(warp.sum(search.genes, [&](Index gene) {
      const double velocity = search.kept(0, gene) = island.momentum * search.recall(0, gene) + push * search.kept(0, gene);
      return velocity * velocity;
    }));
    const double brake = island.max_speed / larger(speed, island.max_speed);
    warp.each(search.genes, [&](Index gene) {
      search.kept(0, gene) = float(brake * search.kept(0, gene));
      search.kept(1, gene) = 0;
      move(gene, search.kept(0, gene));
    });
  }

  warp.each(search.genes, [&](Index gene) {
    const double change = island.sigma_learning_rate * search.second(gene) / island.population;
    const double limited = -larger(-larger(change, -island.max_sigma_change), -island.max_sigma_change);
    search.new_deviation[gene] = float(search.deviation[gene] * (1 + limited));
  });
}

}  // namespace ne
