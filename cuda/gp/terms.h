// A tree as a sum of terms, and how much each term moves it. neuroevo/algorithms/genetic/families.py says why.
//
// The terms are the right operands along the tree's left edge of + and -, and what stands at its end.
#pragma once
#include "gp/grammar.h"

namespace ne {

constexpr int STATES = NE_STATES;

struct Island {
  Index first;  // of its families
  int depth;    // of a new term
  float sigma;  // in this generation
  float learning_rate;
  float regrow_share;
  float constant_range;
};

// What the observations of one island are like. A value of memory counts as standard normal.
struct Inputs {
  const float* scaling;  // [2, count]: each one's mean, then 1 / its deviation
  const float* states;   // [STATES, variables]: standard normal draws
  int count;
  int variables;

  NE_FUNCTION float mean(int i) const { return i < count ? scaling[i] : 0.f; }
  NE_FUNCTION float deviation(int i) const { return i < count ? 1.f / scaling[count + i] : 1.f; }
  NE_FUNCTION float at(int state, int i) const { return mean(i) + deviation(i) * states[state * variables + i]; }
};

struct Spread {
  float mean, deviation;
};

NE_FUNCTION float applied(int kind, float a, float b, float c) {
  switch (kind) {
#define NE_RETURN(kind, ...) \
  case kind:                 \
    return __VA_ARGS__;
    NE_FUNCTIONS(NE_RETURN, NE_RETURN, NE_RETURN)
  }
  return 0.f;
}

// Of a subtree's value, as if the inputs were independent and normal. `results` has a float per node.
// Both are zero if it overflows.
NE_FUNCTION Spread spread_of(const Tree& tree, int root, const Inputs& inputs, float* results) {
  if (tree.kinds[root] == VARIABLE) return {inputs.mean(int(tree.values[root])), inputs.deviation(int(tree.values[root]))};
  float mean = 0.f, squares = 0.f;
  NE_ROLLED for (int state = 0; state < STATES; state++) {
    for (int node = root + tree.sizes[root] - 1; node >= root; node--) {
      const int kind = tree.kinds[node];
      const int end = node + tree.sizes[node];
      if (kind == CONSTANT || kind == VARIABLE) {
        results[node] = kind == CONSTANT ? tree.values[node] : inputs.at(state, int(tree.values[node]));
        continue;
      }
      const int first = node + 1;
      const int second = first + tree.sizes[first] < end ? first + tree.sizes[first] : first;
      const int third = second + tree.sizes[second] < end ? second + tree.sizes[second] : first;
      results[node] = applied(kind, results[first], results[second], results[third]);
    }
    // Welford's running variance.
    const float distance = results[root] - mean;
    mean += distance / float(state + 1);
    squares += distance * (results[root] - mean);
  }
  if (!(squares < 1e38f)) return {0.f, 0.f};
  return {mean, sqrt(max(squares, 0.f) / STATES)};
}

struct Term {
  int root;
  float sign;
  int weight;   // the constant that multiplies the feature, or NO_NODE
  int feature;  // or NO_NODE, where the term is a lone constant
};

NE_FUNCTION bool is_sum(const Tree& tree, int node) { return tree.kinds[node] == NE_ADD || tree.kinds[node] == NE_SUBTRACT; }

// The tree's left edge is its first nodes, so the terms of this many sums come before the last term.
NE_FUNCTION int sum_count(const Tree& tree) {
  int count = 0;
  while (is_sum(tree, count)) count++;
  return count;
}

// `edge` is from 0 to sum_count, which gives the terms from the last written to the first.
NE_FUNCTION Term term_at(const Tree& tree, int edge) {
  const int root = is_sum(tree, edge) ? edge + 1 + tree.sizes[edge + 1] : edge;
  const float sign = tree.kinds[edge] == NE_SUBTRACT ? -1.f : 1.f;
  if (tree.kinds[root] == CONSTANT) return {root, sign, root, NO_NODE};
  if (tree.kinds[root] == NE_MULTIPLY) {
    const int left = root + 1;
    const int right = left + tree.sizes[left];
    if (tree.kinds[left] == CONSTANT) return {root, sign, left, right};
    if (tree.kinds[right] == CONSTANT) return {root, sign, right, left};
  }
  return {root, sign, NO_NODE, root};
}

// The first written of the lone constants. Its `weight` is NO_NODE if the tree has none.
NE_FUNCTION Term offset_of(const Tree& tree) {
  for (int edge = sum_count(tree); edge >= 0; edge--) {
    const Term term = term_at(tree, edge);
    if (term.feature == NO_NODE) return term;
  }
  return {NO_NODE, 0.f, NO_NODE, NO_NODE};
}

}  // namespace ne
