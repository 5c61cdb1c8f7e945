// Trees that can be edited in place, and random ones drawn from a grammar. trees/tree.h has their layout.
#pragma once
#include "core/random.h"
#include "trees/tree.h"

namespace ne {

constexpr int NO_NODE = -1;

struct Tree {
  unsigned char* kinds;
  float* values;
  short* sizes;
  int capacity;

  NE_FUNCTION int length() const { return sizes[0]; }
  NE_FUNCTION Tree from(Index node) const { return {kinds + node, values + node, sizes + node, capacity}; }

  NE_FUNCTION void put(int node, int kind, float value, int size) const {
    kinds[node] = (unsigned char)kind;
    values[node] = value;
    sizes[node] = short(size);
  }

  // From the first node up, so the source may overlap the nodes after these.
  NE_FUNCTION void copy(int to, const Tree& source, int first, int count) const {
    for (int i = 0; i < count; i++) put(to + i, source.kinds[first + i], source.values[first + i], source.sizes[first + i]);
  }

  NE_FUNCTION void clear(int first, int end) const {
    for (int node = first; node < end; node++) put(node, 0, 0.f, 0);
  }

  // Moves the nodes [first, end) by `distance`, and pads where they leave the end free.
  NE_FUNCTION void shift(int first, int end, int distance) const {
    if (distance > 0) {
      for (int node = end - 1; node >= first; node--) put(node + distance, kinds[node], values[node], sizes[node]);
    } else if (distance < 0) {
      copy(first + distance, *this, first, end - first);
      clear(end + distance, end);
    }
  }

  // The nodes before this one whose subtrees reach it are its ancestors.
  NE_FUNCTION void resize_ancestors(int node, int change) const {
    for (int before = 0; before < node; before++) {
      if (before + sizes[before] > node) sizes[before] += short(change);
    }
  }

  NE_FUNCTION int arity(int node) const {
    int operands = 0;
    for (int operand = node + 1; operand < node + sizes[node]; operand += sizes[operand]) operands++;
    return operands;
  }
};

NE_FUNCTION Tree tree_at(const unsigned char* kinds, const float* values, const short* sizes, Index row, int capacity) {
  const Tree all{const_cast<unsigned char*>(kinds), const_cast<float*>(values), const_cast<short*>(sizes), capacity};
  return all.from(row * capacity);
}

constexpr float CONSTANT_SHARE = 0.3f;  // of new leaves
constexpr float LEAF_SHARE = 0.3f;      // of the nodes below the root that the grow method draws

struct Node {
  int kind, arity;
  float value;
};

struct Grammar {
  const int* functions;  // [function_count, 2]: kind, arity
  const float* shares;   // [function_count]: cumulative probability
  const int* variables;  // [variable_count]
  int function_count;
  int variable_count;
  float constant_range;

  NE_FUNCTION Node function(Stream& random) const {
    const float draw = random.uniform();
    int choice = 0;
    while (choice + 1 < function_count && draw >= shares[choice]) choice++;
    return {functions[2 * choice], functions[2 * choice + 1], 0.f};
  }

  NE_FUNCTION Node variable(Stream& random) const { return {VARIABLE, 0, float(variables[random.below(variable_count)])}; }

  NE_FUNCTION Node leaf(Stream& random) const {
    if (random.uniform() >= CONSTANT_SHARE) return variable(random);
    // In thousandths of the range, so that it prints short.
    return {CONSTANT, 0, float(random.below(2001) - 1000) * constant_range / 1000.f};
  }
};

// A random tree's depth limit is drawn evenly from a range. A lone leaf has depth 0.
struct Growth {
  int min_depth, max_depth;  // at most 30
  float full_share;          // of trees whose branches all reach their depth
  int most_nodes;
};

// Gives the size of a random tree. With WRITE, it also puts the tree at the start of `tree`.
template <bool WRITE>
NE_FUNCTION int grow(const Grammar& grammar, Growth growth, Stream& random, const Tree& tree) {
  const int depth_limit = growth.min_depth + random.below(growth.max_depth - growth.min_depth + 1);
  const bool full = random.uniform() < growth.full_share;

  // Two bits per level count the children that are still to come; `open` is their total.
  unsigned long long waiting = 1;
  int length = 0, depth = 0;
  for (int open = 1; open > 0; length++) {
    while ((waiting >> 2 * depth & 3) == 0) depth--;
    waiting -= 1ull << 2 * depth;
    open--;

    Node node{};
    if (depth < depth_limit && (full || depth == 0 || random.uniform() >= LEAF_SHARE)) node = grammar.function(random);
    if (node.arity && length + 1 + open + node.arity <= growth.most_nodes) {
      waiting += (unsigned long long)node.arity << 2 * ++depth;
      open += node.arity;
    } else {
      node = grammar.leaf(random);
    }
    if (WRITE) tree.put(length, node.kind, node.value, node.arity);
  }

  // From the back, a node's children already know their sizes.
  for (int node = length - 1; WRITE && node >= 0; node--) {
    int end = node + 1;
    for (int arity = tree.sizes[node]; arity > 0; arity--) end += tree.sizes[end];
    tree.sizes[node] = short(end - node);
  }
  return length;
}

// Rounds to four significant digits, so that formulas print short and read back exactly.
NE_FUNCTION float round_constant(float value) {
  constexpr double ROUNDER = 6755399441055744.;  // adding this rounds a double to an integer
  const double wide = clip(value, -1e30f, 1e30f);
  const double size = wide < 0 ? -wide : wide;
  double scale = 1;
  if (size >= 1e4) {
    while (size / scale >= 1e4) scale *= 10;
    return float(((wide / scale + ROUNDER) - ROUNDER) * scale);
  }
  while (size * scale < 1e3 && scale < 1e33) scale *= 10;
  return float(((wide * scale + ROUNDER) - ROUNDER) / scale);
}

// How far a mutation of relative size 1 moves a constant. Even zero can move.
NE_FUNCTION float reach_of(float constant, float constant_range) { return abs(constant) + 0.05f * constant_range; }

}  // namespace ne
