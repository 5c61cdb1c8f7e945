// Lowers each tree to a program.
#include "trees/tree_lower.h"

namespace ne {

struct Arguments {
  const unsigned char* kinds;  // [trees, capacity]
  const float* values;         // [trees, capacity]
  const short* sizes;          // [trees, capacity]
  float* genes;                // [trees, capacity + 1, 2]: instructions, in the type that rollouts take
  int capacity;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index tree; work.next(tree);) {
    const Index first = tree * a.capacity;
    Instruction* program = reinterpret_cast<Instruction*>(a.genes) + tree * (a.capacity + 1);
    lower(a.kinds + first, a.values + first, a.sizes + first, program, a.capacity);
  }
}

}  // namespace ne

NE_ENTRY_POINT
