// Crossover and the mutations of one tree. A change that would outgrow the tree's capacity is not made.
#pragma once
#include "gp/grammar.h"

namespace ne {

// neuroevo/trees/breeding.py lists these in the same order. Mutations are applied in this order.
enum Crossover { ONE_POINT, LEAF_BIASED, DIVERSITY };
enum Mutation { SUBTREE, HOIST, INSERT, TERM, DELETE, POINT, MULTI_POINT, ONE_CONSTANT, MULTI_CONSTANT, MUTATIONS };

constexpr float LEAF_BIAS = 0.5f;    // the share of leaf-biased crossovers that swap two leaves
constexpr float FRESH_SHARE = 0.5f;  // the share of diversity crossovers whose donor is a random tree
constexpr float MULTI_SHARE = 0.3f;  // of the nodes that a multi mutation changes

struct Variation {
  Grammar grammar;
  float constant_sigma;
  int add, multiply;  // their kinds, or 0 unless the grammar has both
  Stream random;

  // A random one of the nodes that pass a test, or else NO_NODE.
  template <class Test>
  NE_FUNCTION int node_where(const Tree& tree, Test passes) {
    const int length = tree.length();
    int count = 0;
    for (int node = 0; node < length; node++) count += passes(node);
    if (!count) return NO_NODE;
    int node = 0;
    for (int skipped = random.below(count); !passes(node) || skipped-- > 0;) node++;
    return node;
  }

  NE_FUNCTION int any_node(const Tree& tree) { return random.below(tree.length()); }
  NE_FUNCTION int any_leaf(const Tree& tree) { return node_where(tree, [&](int node) { return tree.sizes[node] == 1; }); }
  NE_FUNCTION int any_function(const Tree& tree) { return node_where(tree, [&](int node) { return tree.sizes[node] > 1; }); }

  // Fills `child` with the parent, one subtree of which gives way to one of the mate's. Says whether that fit.
  NE_FUNCTION bool cross(Crossover kind, const Tree& parent, Tree mate, const Tree& child) {
    if (kind == DIVERSITY && random.uniform() < FRESH_SHARE) {
      grow<true>(grammar, {1, 3, 0.5f, child.capacity}, random, child);
      mate = child;
    }
    const bool at_leaves = kind == LEAF_BIASED && random.uniform() < LEAF_BIAS;
    const int cut = at_leaves ? any_leaf(parent) : any_node(parent);
    const int graft = at_leaves ? any_leaf(mate) : any_node(mate);
    const int removed = parent.sizes[cut];
    const int added = mate.sizes[graft];
    const int length = parent.length();
    if (length - removed + added > child.capacity) return false;

    if (mate.kinds == child.kinds) child.shift(graft, graft + added, cut - graft);
    else child.copy(cut, mate, graft, added);
    child.copy(0, parent, 0, cut);
    child.resize_ancestors(cut, added - removed);
    child.copy(cut + added, parent, cut + removed, length - cut - removed);
    child.clear(length - removed + added, child.capacity);
    return true;
  }

  // Replaces a subtree by a random one.
  NE_FUNCTION void subtree(const Tree& tree) {
    const int node = any_node(tree);
    const int removed = tree.sizes[node];
    const int length = tree.length();
    const Growth growth{0, 3, 0.f, tree.capacity < 15 ? tree.capacity : 15};
    Stream rehearsal = random;
    const int added = grow<false>(grammar, growth, rehearsal, tree);
    if (length - removed + added > tree.capacity) return;
    tree.resize_ancestors(node, added - removed);
    tree.shift(node + removed, length, added - removed);
    grow<true>(grammar, growth, random, tree.from(node));
  }

  // Replaces a function by any subtree below it, or by one of its own operands.
  NE_FUNCTION void shrink(const Tree& tree, bool to_operand) {
    const int node = any_function(tree);
    if (node == NO_NODE) return;
    const int removed = tree.sizes[node];
    const int length = tree.length();
    int heir = node + 1;
    if (to_operand) {
      for (int skipped = random.below(tree.arity(node)); skipped > 0; skipped--) heir += tree.sizes[heir];
    } else {
      heir += random.below(removed - 1);
    }
    const int kept = tree.sizes[heir];
    tree.copy(node, tree, heir, kept);
    tree.resize_ancestors(node, kept - removed);
    tree.shift(node + removed, length, kept - removed);
  }

  // Makes a subtree the operand of a new function, whose other operands are new leaves.
  NE_FUNCTION void insert(const Tree& tree) {
    const int node = any_node(tree);
    const int size = tree.sizes[node];
    const int length = tree.length();
    const Node function = grammar.function(random);
    if (length + function.arity > tree.capacity) return;
    const int operand = random.below(function.arity);
    tree.resize_ancestors(node, function.arity);
    tree.shift(node + size, length, function.arity);
    tree.shift(node, node + size, 1 + operand);
    tree.put(node, function.kind, 0.f, size + function.arity);
    for (int other = 0; other < function.arity; other++) {
      if (other == operand) continue;
      const Node leaf = grammar.leaf(random);
      tree.put(node + other + (other < operand ? 1 : size), leaf.kind, leaf.value, 1);
    }
  }

  // Turns a tree a into a + c * x. Inputs differ in scale, so c spans three powers of ten.
  NE_FUNCTION void term(const Tree& tree) {
    const int length = tree.length();
    if (!add || length + 4 > tree.capacity) return;
    const float size = grammar.constant_range * exp(2.30258509f * (3.f * random.uniform() - 2.2f));
    const float weight = round_constant(random.uniform() < 0.5f ? -size : size);
    tree.shift(0, length, 1);
    tree.put(0, add, 0.f, length + 4);
    tree.put(length + 1, multiply, 0.f, 3);
    tree.put(length + 2, CONSTANT, weight, 1);
    tree.put(length + 3, VARIABLE, grammar.variable(random).value, 1);
  }

  // Draws a node anew, with the arity that it has. It stays if the grammar has no such function.
  NE_FUNCTION void redraw(const Tree& tree, int node) {
    const int arity = tree.arity(node);
    if (!arity) {
      const Node leaf = grammar.leaf(random);
      tree.put(node, leaf.kind, leaf.value, 1);
      return;
    }
    const auto share_of = [&](int i) {
      return grammar.functions[2 * i + 1] == arity ? grammar.shares[i] - (i ? grammar.shares[i - 1] : 0.f) : 0.f;
    };
    float total = 0.f;
    for (int i = 0; i < grammar.function_count; i++) total += share_of(i);
    float draw = random.uniform() * total;
    for (int i = 0; i < grammar.function_count && draw >= 0.f; i++) {
      if (share_of(i) > 0.f) tree.kinds[node] = (unsigned char)grammar.functions[2 * i];
      draw -= share_of(i);
    }
  }

  NE_FUNCTION void perturb(const Tree& tree, int node) {
    const float value = tree.values[node];
    tree.values[node] = round_constant(value + constant_sigma * reach_of(value, grammar.constant_range) * random.normal());
  }

  NE_FUNCTION void mutate(Mutation mutation, const Tree& tree) {
    const auto is_constant = [&](int node) { return tree.kinds[node] == CONSTANT; };
    if (mutation == SUBTREE) {
      subtree(tree);
    } else if (mutation == HOIST || mutation == DELETE) {
      shrink(tree, mutation == DELETE);
    } else if (mutation == INSERT) {
      insert(tree);
    } else if (mutation == TERM) {
      term(tree);
    } else if (mutation == POINT) {
      redraw(tree, any_node(tree));
    } else if (mutation == ONE_CONSTANT) {
      const int node = node_where(tree, is_constant);
      if (node != NO_NODE) perturb(tree, node);
    } else {
      for (int node = 0; node < tree.length(); node++) {
        if (mutation == MULTI_POINT && random.uniform() < MULTI_SHARE) redraw(tree, node);
        if (mutation == MULTI_CONSTANT && is_constant(node) && random.uniform() < MULTI_SHARE) perturb(tree, node);
      }
    }
  }
};

}  // namespace ne
