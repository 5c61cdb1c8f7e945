// Generates random trees in prefix order, within a depth and a size.
#include "random.h"
#include "tree.h"

namespace ne {

struct Arguments {
  unsigned char* kinds;    // [trees, capacity]
  float* values;           // [trees, capacity]
  short* sizes;            // [trees, capacity]
  const int* functions;    // [function_count, 2]: kind, arity
  const float* shares;     // [function_count]: cumulative probability
  const int* variables;    // [variable_count]
  Index key;
  int capacity;
  int function_count;
  int variable_count;
  int min_depth;           // a lone leaf has depth 0
  int max_depth;           // at most 30
  float full_share;        // of trees whose branches all reach their depth
  float leaf_share;        // of the other trees' nodes below the root
  float constant_share;    // of leaves
  float constant_range;
};

NE_FUNCTION void grow(const Arguments& a, Stream random, unsigned char* kinds, float* values, short* sizes) {
  const int depth_limit = a.min_depth + random.below(a.max_depth - a.min_depth + 1);
  const bool full = random.uniform() < a.full_share;

  // Two bits a level count the children that are still to come; `open` is their total.
  unsigned long long waiting = 1;
  int length = 0, depth = 0;
  for (int open = 1; open > 0; length++) {
    while ((waiting >> 2 * depth & 3) == 0) depth--;
    waiting -= 1ull << 2 * depth;
    open--;

    int arity = 0;
    if (depth < depth_limit && (full || depth == 0 || random.uniform() >= a.leaf_share)) {
      const float draw = random.uniform();
      int choice = 0;
      while (choice + 1 < a.function_count && draw >= a.shares[choice]) choice++;
      if (length + 1 + open + a.functions[2 * choice + 1] <= a.capacity) {
        kinds[length] = (unsigned char)a.functions[2 * choice];
        arity = a.functions[2 * choice + 1];
      }
    }
    if (arity) {
      values[length] = 0.f;
      waiting += (unsigned long long)arity << 2 * ++depth;
      open += arity;
    } else if (random.uniform() < a.constant_share) {
      kinds[length] = CONSTANT;  // in thousandths of the range, so that it prints short
      values[length] = float(random.below(2001) - 1000) * a.constant_range / 1000.f;
    } else {
      kinds[length] = VARIABLE;
      values[length] = float(a.variables[random.below(a.variable_count)]);
    }
    sizes[length] = short(arity);
  }

  // From the back, a node's children already know their sizes.
  for (int node = length - 1; node >= 0; node--) {
    int end = node + 1;
    for (int arity = sizes[node]; arity > 0; arity--) end += sizes[end];
    sizes[node] = short(end - node);
  }
  for (int node = length; node < a.capacity; node++) kinds[node] = 0, values[node] = 0.f, sizes[node] = 0;
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index tree; work.next(tree);) {
    const Index first = tree * a.capacity;
    grow(a, Stream{a.key, unsigned(tree), 0}, a.kinds + first, a.values + first, a.sizes + first);
  }
}

}  // namespace ne

NE_ENTRY_POINT
