// Breeds every island's trees in one launch. An item is one tree of one child.
//
// A child starts as a copy of its parent. If it has a mate, one of its trees takes a subtree from the
// mate's tree for the same output. Then each mutation changes one tree of a share of the children.
#include "scoring/scores.h"
#include "gp/variation.h"

namespace ne {

struct Island {
  Index first;  // of its children
  int function_count;
  int variable_count;
  int crossover;
  int add;
  int multiply;
  float constant_range;
  float constant_sigma;
};

struct Arguments {
  const Island* islands;
  const int* functions;          // [islands, most_functions, 2]; see Grammar
  const float* shares;           // [islands, most_functions]
  const int* variables;          // [islands, most_variables]
  const float* mutation_shares;  // [islands, MUTATIONS]
  const Index* keys;             // [islands]
  const int* groups;             // [children]: each one's island
  const unsigned char* kinds;    // the pool, [members, outputs, capacity]
  const float* values;
  const short* sizes;
  const Index* parents;          // [children]; see selection/select_parents.cu
  const Index* mates;
  const double* parent_fitness;
  unsigned char* child_kinds;    // [children, outputs, capacity]
  float* child_values;
  short* child_sizes;
  int outputs;
  int capacity;
  int most_functions;
  int most_variables;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index child = item / a.outputs;
    const Index slot = a.groups[child];
    const int output = int(item % a.outputs);
    const Island island = a.islands[slot];
    const Grammar grammar{a.functions + slot * a.most_functions * 2, a.shares + slot * a.most_functions,
                          a.variables + slot * a.most_variables,     island.function_count,
                          island.variable_count,                     island.constant_range};
    const Stream tree_draws = stream_for(CHANGING, a.keys[slot], item - island.first * a.outputs);
    Variation variation{grammar, island.constant_sigma, island.add, island.multiply, tree_draws};
    // All of a child's trees make these same draws, and so agree on which of them changes.
    Stream shared_draws = stream_for(CHOOSING_TREES, a.keys[slot], child - island.first);
    const auto is_chosen = [&](float share) {
      return share > 0.f && shared_draws.uniform() < share && shared_draws.below(a.outputs) == output;
    };
    const auto tree_of = [&](Index member) { return tree_at(a.kinds, a.values, a.sizes, member * a.outputs + output, a.capacity); };

    const Tree tree = tree_at(a.child_kinds, a.child_values, a.child_sizes, item, a.capacity);
    const Tree parent = tree_of(a.parents[child]);
    const bool crosses = a.mates[child] >= 0 && shared_draws.below(a.outputs) == output;
    if (!crosses || !variation.cross(Crossover(island.crossover), parent, tree_of(a.mates[child]), tree)) {
      tree.copy(0, parent, 0, a.capacity);
    }
    if (a.parent_fitness[child] == -failure()) continue;  // an elite
    NE_ROLLED for (int mutation = 0; mutation < MUTATIONS; mutation++) {
      if (is_chosen(a.mutation_shares[slot * MUTATIONS + mutation])) variation.mutate(Mutation(mutation), tree);
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
