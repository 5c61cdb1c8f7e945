// Chooses each child's parents from its island's pool. An elite is its own parent, in its own place,
// which matters on a grid.
#include "core/random.h"
#include "scoring/scores.h"

namespace ne {

// neuroevo/algorithms/genetic/selection.py lists these in the same order.
enum Selection { TOURNAMENT, TRUNCATION, ROULETTE, RANK, CELLULAR };

struct Island {
  Index first;      // of its children
  Index children;
  Index pool;       // members that may be parents: under aging, several generations of them
  Index elites;
  Index survivors;  // of truncation
  Index grid_width;
  int selection;
  int tournament_size;
  float crossover_rate;
};

struct Arguments {
  const Island* islands;
  const Index* keys;       // [islands]
  const double* fitness;   // [the members of all pools]
  const Index* pools;      // [islands, widest_pool]: each pool's members, a generation at a time
  const Index* ranked;     // [islands, widest_pool]: the same, from the best down
  const double* costs;     // [islands, widest_pool]: of those, in rising order
  const double* wheels;    // [islands, widest_pool], or null with no roulette; see selection/roulette.cu
  const Index* children;   // [islands, widest]: each island's, its elites first
  Index* parents;          // [children]
  Index* mates;            // [children]; -1 for a child with one parent
  double* parent_fitness;  // [children]: the parent's fitness, or infinity for an elite
  Index widest_pool;
  Index widest;
};

// A member of the 3 x 3 block around a cell, on a square grid that wraps around.
NE_FUNCTION Index neighbor(const Island& island, Index cell, Stream& random) {
  const int step = random.below(9);
  const Index beside = cell + (step / 3 - 1) * island.grid_width + (step % 3 - 1);
  const Index generation = random.pick(island.pool / island.children);
  return (beside + 2 * island.children) % island.children + generation * island.children;
}

// The first place whose running share is above a random one.
NE_FUNCTION Index spin(const double* wheel, Index count, Stream& random) {
  const double draw = (double(random.pick(1ll << 32)) + 0.5) / 4294967296. * wheel[count - 1];
  Index low = 0, high = count - 1;
  while (low < high) {
    const Index middle = (low + high) / 2;
    if (wheel[middle] > draw) high = middle;
    else low = middle + 1;
  }
  return low;
}

NE_FUNCTION Index draw_parent(const Arguments& a, const Island& island, Index row, Index cell, Stream& random) {
  if (island.selection == TOURNAMENT || island.selection == CELLULAR) {
    Index winner = -1;
    for (int i = 0; i < island.tournament_size; i++) {
      const Index place = island.selection == CELLULAR ? neighbor(island, cell, random) : random.pick(island.pool);
      const Index entrant = a.pools[row + place];
      if (winner < 0 || a.fitness[entrant] > a.fitness[winner]) winner = entrant;
    }
    return winner;
  }
  if (island.selection == ROULETTE) return a.ranked[row + spin(a.wheels + row, island.pool, random)];

  Index place = random.pick(island.selection == TRUNCATION ? island.survivors : island.pool);
  // Of the n (n + 1) pairs of draws, 2 (n - p) lead to place p.
  if (island.selection == RANK && random.pick(island.pool + 1) <= place) place = island.pool - 1 - place;
  const Ties ties = ties_of(a.costs + row, island.pool, place);
  return a.ranked[row + ties.first + random.pick(ties.end - ties.first)];
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index slot = item / a.widest, place = item % a.widest;
    const Island island = a.islands[slot];
    if (place >= island.children) continue;
    const Index child = a.children[item];
    const Index cell = child - island.first;
    const Index row = slot * a.widest_pool;
    Index parent = child, mate = -1;
    if (place >= island.elites) {
      Stream random = stream_for(SELECTING, a.keys[slot], cell);
      parent = draw_parent(a, island, row, cell, random);
      if (random.uniform() < island.crossover_rate) mate = draw_parent(a, island, row, cell, random);
    }
    a.parents[child] = parent;
    a.mates[child] = mate;
    a.parent_fitness[child] = place < island.elites ? -failure() : a.fitness[parent];
  }
}

}  // namespace ne

NE_ENTRY_POINT
