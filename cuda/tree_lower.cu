// Lowers each tree to a program: leaves are folded into operands and the larger child runs first.
#include "tree.h"

namespace ne {

struct Arguments {
  const unsigned char* kinds;  // [trees, capacity]
  const float* values;         // [trees, capacity]
  const short* sizes;          // [trees, capacity]
  int* plans;                  // [trees, capacity], scratch
  int* programs;               // [trees, capacity + 1, 2]; the last operand is how many inputs the tree needs
  int capacity;
};

// A node's plan: where its subtree starts in execution order, and how many results are then pending.
NE_FUNCTION int plan(int start, int pending) { return start | pending << 16; }
constexpr int FOLDED = -1;

NE_FUNCTION void lower(const unsigned char* kinds, const float* values, const short* sizes, int* plans,
                       Instruction* program, int capacity) {
  const auto leaf_operand = [&](int node) {
    return kinds[node] == CONSTANT ? bits(values[node]) : int(values[node]);
  };
  const int length = sizes[0];
  int inputs = 0;
  for (int node = 0; node < length; node++) {
    program[node] = {END, 0};
    const int needed = int(kinds[node] == VARIABLE ? values[node] + 1.f : 0.f);
    inputs = needed > inputs ? needed : inputs;
  }

  // Parents come before children in prefix order, so one pass places every node after its operands.
  plans[0] = plan(0, 0);
  for (int node = 0; node < length; node++) {
    if (plans[node] == FOLDED) continue;
    const int start = plans[node] & 0xffff, pending = plans[node] >> 16;
    const int end = node + sizes[node], opcode = kinds[node] * FORMS;
    Instruction& instruction = program[start + sizes[node] - 1];
    if (sizes[node] == 1) {
      instruction = {pending ? (opcode + 1) | (pending - 1) << 16 : opcode, leaf_operand(node)};
      continue;
    }
    const int left = node + 1, right = left + sizes[left];
    if (right == end) {
      plans[left] = plans[node];
      instruction = {opcode, 0};
    } else if (right + sizes[right] == end) {
      const bool left_first = sizes[left] >= sizes[right];
      const int first = left_first ? left : right, second = left_first ? right : left;
      plans[first] = plans[node];
      if (sizes[second] == 1) {
        plans[second] = FOLDED;
        const int form = (left_first ? RIGHT_CONSTANT : LEFT_CONSTANT) + (kinds[second] == VARIABLE);
        instruction = {opcode + form, leaf_operand(second)};
      } else {
        plans[second] = plan(start + sizes[first], pending + 1);
        instruction = {(opcode + (left_first ? LEFT_STACK : RIGHT_STACK)) | pending << 16, 0};
      }
    } else {
      const int children[3] = {left, right, right + sizes[right]};
      int slots = 0;
      NE_UNROLL for (int i = 0; i < 3; i++) {
        int order = 0, offset = 0;
        NE_UNROLL for (int j = 0; j < 3; j++) {
          const int other = sizes[children[j]], own = sizes[children[i]];
          if (other > own || (other == own && j < i)) order++, offset += other;
        }
        plans[children[i]] = plan(start + offset, pending + order);
        slots |= (pending + order) << 8 * i;
      }
      instruction = {opcode | (pending + 2) << 16, slots};
    }
  }

  int kept = 0;
  for (int node = 0; node < length; node++) {
    if (program[node].code != END) program[kept++] = program[node];
  }
  while (kept < capacity) program[kept++] = {END, 0};
  program[capacity] = {END, inputs};
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index tree; work.next(tree);) {
    const Index first = tree * a.capacity;
    Instruction* program = reinterpret_cast<Instruction*>(a.programs) + tree * (a.capacity + 1);
    lower(a.kinds + first, a.values + first, a.sizes + first, a.plans + first, program, a.capacity);
  }
}

}  // namespace ne

NE_ENTRY_POINT
