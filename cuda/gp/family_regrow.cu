// Gives trees new terms, in place of their weakest if they are full. An item is one tree of one center.
//
// A new term has a weight of 0, and the tree's offset takes over the mean of a term that goes. So a child
// starts out acting much as its parent does, and its family then finds out what the new term is worth.
#include "scoring/scores.h"
#include "gp/terms.h"

namespace ne {

struct Arguments {
  const Island* islands;
  const int* grammar_sizes;      // [islands, 2]: function_count and variable_count; see Grammar
  const int* functions;          // [islands, most_functions, 2]
  const float* shares;           // [islands, most_functions]
  const int* allowed;            // [islands, most_variables]: the grammar's variables
  const Index* keys;             // [islands]
  const int* groups;             // [families]: each one's island
  const float* scaling;          // [islands, 2, inputs]; see Inputs
  const float* states;
  const double* parent_fitness;  // [families]; see selection/select_parents.cu. Null to fill each tree with terms
  unsigned char* kinds;          // [families, trees, capacity]
  float* values;
  short* sizes;
  unsigned char* spare_kinds;    // the same, as scratch space
  float* spare_values;
  short* spare_sizes;
  float* results;
  int trees;
  int capacity;
  int inputs;
  int variables;
  int most_functions;
  int most_variables;
};

constexpr int TERM_NODES = 3;           // beside its feature: a sum, a product and a weight
constexpr float NESTING_SHARE = 0.25f;  // of features that get one more function around them
constexpr int TRIES = 8;                // to draw a feature that the tree does not have

// An input, inside up to `depth` functions whose other operands are inputs too.
NE_FUNCTION void draw_feature(const Grammar& grammar, int depth, int most_nodes, Stream& random, const Tree& feature) {
  feature.put(0, VARIABLE, grammar.variable(random).value, 1);
  for (int level = 0; level < depth && random.uniform() < NESTING_SHARE; level++) {
    const Node function = grammar.function(random);
    const int length = feature.length();
    if (length + function.arity > most_nodes) return;
    feature.shift(0, length, 1);
    feature.put(0, function.kind, 0.f, length + function.arity);
    for (int other = 1; other < function.arity; other++) feature.put(length + other, VARIABLE, grammar.variable(random).value, 1);
  }
}

NE_FUNCTION bool has_feature(const Tree& tree, const Tree& feature) {
  for (int edge = sum_count(tree); edge >= 0; edge--) {
    const int existing = term_at(tree, edge).feature;
    bool same = existing != NO_NODE && tree.sizes[existing] == feature.length();
    for (int i = 0; same && i < feature.length(); i++) {
      same = tree.kinds[existing + i] == feature.kinds[i] && tree.values[existing + i] == feature.values[i];
    }
    if (same) return true;
  }
  return false;
}

// Drops the term that moves the tree least for its nodes. Says whether there was one to drop.
NE_FUNCTION bool drop_weakest(const Tree& tree, const Inputs& inputs, float* results) {
  int weakest = NO_NODE;
  float least = 0.f, mean = 0.f;
  for (int edge = sum_count(tree) - 1; edge >= 0; edge--) {
    const Term term = term_at(tree, edge);
    if (term.feature == NO_NODE) continue;
    const float weight = term.weight == NO_NODE ? 1.f : tree.values[term.weight];
    const Spread feature = spread_of(tree, term.feature, inputs, results);
    const float effect = abs(weight) * feature.deviation / float(1 + tree.sizes[term.root]);
    if (weakest == NO_NODE || effect < least) {
      weakest = edge;
      least = effect;
      mean = term.sign * weight * feature.mean;
    }
  }
  if (weakest == NO_NODE) return false;

  const Term offset = offset_of(tree);
  if (offset.weight != NO_NODE) tree.values[offset.weight] = round_constant(tree.values[offset.weight] + offset.sign * mean);
  const int length = tree.length();
  const int kept = tree.sizes[weakest + 1];
  const int removed = tree.sizes[weakest] - kept;
  tree.copy(weakest, tree, weakest + 1, kept);
  tree.resize_ancestors(weakest, -removed);
  tree.shift(weakest + kept + removed, length, -removed);
  return true;
}

NE_FUNCTION void add_term(const Tree& tree, const Tree& feature) {
  const int length = tree.length();
  tree.shift(0, length, 1);
  tree.put(0, NE_ADD, 0.f, length + TERM_NODES + feature.length());
  tree.put(length + 1, NE_MULTIPLY, 0.f, 2 + feature.length());
  tree.put(length + 2, CONSTANT, 0.f, 1);
  tree.copy(length + TERM_NODES, feature, 0, feature.length());
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index family = item / a.trees;
    const Index slot = a.groups[family];
    const Island island = a.islands[slot];
    Stream random = stream_for(REGROWING, a.keys[slot], item - island.first * a.trees);
    const bool fills = a.parent_fitness == nullptr;
    if (!fills && (a.parent_fitness[family] == -failure() || random.uniform() >= island.regrow_share)) continue;

    const Grammar grammar{a.functions + slot * a.most_functions * 2, a.shares + slot * a.most_functions,
                          a.allowed + slot * a.most_variables,       a.grammar_sizes[2 * slot],
                          a.grammar_sizes[2 * slot + 1],             island.constant_range};
    const Inputs inputs{a.scaling + slot * 2 * a.inputs, a.states, a.inputs, a.variables};
    const Tree tree = tree_at(a.kinds, a.values, a.sizes, item, a.capacity);
    const Tree feature = tree_at(a.spare_kinds, a.spare_values, a.spare_sizes, item, a.capacity);
    for (int tries = 0; tries < TRIES; tries++) {
      const int free_nodes = a.capacity - TERM_NODES - (fills ? tree.length() : 1);
      if (free_nodes < 1) break;
      draw_feature(grammar, island.depth, free_nodes, random, feature);
      if (has_feature(tree, feature)) continue;
      const auto fits = [&] { return tree.length() + TERM_NODES + feature.length() <= a.capacity; };
      while (!fits() && drop_weakest(tree, inputs, a.results + item * a.capacity)) {}
      if (fits()) add_term(tree, feature);
      if (!fills) break;
      tries = -1;  // the next term gets its own TRIES
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
