// Lowers a tree to a program: leaves are folded into operands and the larger child runs first.
#pragma once
#define NE_FUNCTIONS(UNARY, BINARY, TERNARY)  // none, since subtree sizes tell a node's arity
#include "trees/tree.h"

namespace ne {

// What a program needs of whatever runs it.
struct Needs {
  Index kinds;  // a bit for each
  int inputs;
};

// Each node takes one instruction, except that a binary function with a leaf as an operand folds that
// leaf into its own. Only such a function has an operand that is two nodes smaller than itself.
NE_FUNCTION int instruction_count(const short* sizes) {
  const int length = sizes[0];
  int count = length;
  for (int node = 0; node < length - 2; node++) {
    const int rest = sizes[node] - 2;
    count -= (sizes[node + 1] == rest) | ((sizes[node + 1] == 1) & (sizes[node + 2] == rest));
  }
  return count;
}

// Fills capacity + 1 instructions. The last one's operand is how many inputs the tree needs.
//
// It writes from the root, which runs last, back to the first leaf. The subtrees that it has yet to visit
// are then those whose results are pending at that point of the program, and in the same slots.
NE_FUNCTION Needs lower(const unsigned char* kinds, const float* values, const short* sizes,
                        Instruction* program, int capacity) {
  Needs needs{};
  const auto leaf_operand = [&](int leaf) {
    const int is_variable = -int(kinds[leaf] == VARIABLE);  // a mask, since a branch here is a coin toss
    const int constant = bits(values[leaf]) & ~is_variable;
    const int index = int(from_bits(bits(values[leaf]) & is_variable));
    const int inputs = (index + 1) & is_variable;
    needs.inputs = inputs > needs.inputs ? inputs : needs.inputs;
    return constant | index;
  };

  const int count = instruction_count(sizes);
  Scratch<short, NE_STACK_DEPTH, Needs> waiting;
  int pending = 0;
  int node = 0;
  for (int place = count - 1; place >= 0; place--) {
    needs.kinds |= Index(1) << kinds[node];
    const int opcode = kinds[node] * FORMS;
    const int end = node + sizes[node];
    const int left = node + 1;
    if (left == end) {
      // Only the first instruction loads. Any other leaf pushes the result before it.
      if (pending == 0) {
        program[place] = {opcode, leaf_operand(node)};
      } else {
        pending--;
        program[place] = {(opcode + 1) | pending << 16, leaf_operand(node)};
        node = waiting[pending];
      }
      continue;
    }

    const int right = left + sizes[left];
    if (right == end) {
      program[place] = {opcode, 0};
      node = left;
    } else if (right + sizes[right] == end) {
      const bool left_first = sizes[left] >= sizes[right];
      const int first = left_first ? left : right;
      const int second = left + right - first;
      if (sizes[second] == 1) {
        const int form = (left_first ? RIGHT_CONSTANT : LEFT_CONSTANT) + (kinds[second] == VARIABLE);
        program[place] = {opcode + form, leaf_operand(second)};
        node = first;
      } else {
        program[place] = {(opcode + (left_first ? LEFT_STACK : RIGHT_STACK)) | pending << 16, 0};
        waiting[pending++] = first;
        node = second;
      }
    } else {
      const int children[3] = {left, right, right + sizes[right]};
      int slots = 0;
      NE_UNROLL for (int i = 0; i < 3; i++) {
        int slot = pending;
        NE_UNROLL for (int j = 0; j < 3; j++) {
          const int lead = sizes[children[j]] - sizes[children[i]];
          slot += lead > 0 || (lead == 0 && j < i);
        }
        waiting[slot] = children[i];
        slots |= slot << 8 * i;
      }
      pending += 2;
      program[place] = {opcode | pending << 16, slots};
      node = waiting[pending];
    }
  }

  for (int place = count; place < capacity; place++) program[place] = {END, 0};
  program[capacity] = {END, needs.inputs};
  return needs;
}

}  // namespace ne
