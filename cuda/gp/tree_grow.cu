// Generates random trees in prefix order, within a depth and a size.
#include "gp/grammar.h"

namespace ne {

struct Arguments {
  unsigned char* kinds;  // [trees, capacity]
  float* values;         // [trees, capacity]
  short* sizes;          // [trees, capacity]
  const int* functions;  // see Grammar and Growth
  const float* shares;
  const int* variables;
  Index key;
  int capacity;
  int function_count;
  int variable_count;
  int min_depth;
  int max_depth;
  float full_share;
  float constant_range;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  const Grammar grammar{a.functions, a.shares, a.variables, a.function_count, a.variable_count, a.constant_range};
  for (Index row; work.next(row);) {
    const Tree tree = tree_at(a.kinds, a.values, a.sizes, row, a.capacity);
    Stream random{a.key, unsigned(row), 0};
    const int length = grow<true>(grammar, {a.min_depth, a.max_depth, a.full_share, a.capacity}, random, tree);
    tree.clear(length, a.capacity);
  }
}

}  // namespace ne

NE_ENTRY_POINT
