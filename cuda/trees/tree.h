// Trees and the programs that they are lowered to.
//
// A tree is three arrays in prefix order, padded with zeros: each node's kind, its value (a constant,
// or a variable's index) and the size of its subtree. So a subtree is a slice.
// NE_FUNCTIONS(UNARY, BINARY, TERNARY) lists (kind, expression in a, b, c) and is generated from
// neuroevo/trees/functions.py.
#pragma once
#include "core/maths.h"

namespace ne {

constexpr int CONSTANT = 1, VARIABLE = 2;

// A program drives an accumulator and a stack of pending results. Its opcode is kind * FORMS + form.
struct alignas(8) Instruction {
  int code;     // opcode | stack slot << 16
  int operand;  // a constant's bits, a variable's index, or a ternary's three slots
};

// Where a binary function finds its other operand, and on which side of the accumulator.
enum Form { RIGHT_CONSTANT, RIGHT_VARIABLE, RIGHT_STACK, LEFT_CONSTANT, LEFT_VARIABLE, LEFT_STACK, FORMS };
enum Opcode {
  END = 0,
  LOAD_CONSTANT = CONSTANT * FORMS,
  PUSH_CONSTANT,  // saves the accumulator on the stack, then loads
  LOAD_VARIABLE = VARIABLE * FORMS,
  PUSH_VARIABLE,
};

// Larger children run first, so a pending result shrinks what is left to a half, or two of them to a
// third. The 4,096 nodes that a tree may have leave at most 2 log3(4096) < 16 pending.
#ifndef NE_STACK_DEPTH
#define NE_STACK_DEPTH 17
#endif

// Runs a program on ROWS lanes at once. `variable(i, r)` gives input i in lane r.
template <int ROWS, class V, class Variables>
NE_FUNCTION void interpret(const Instruction* program, Variables variable, V* result) {
  Scratch<V, NE_STACK_DEPTH * ROWS, Instruction> stack;
#define NE_EACH NE_UNROLL for (int r = 0; r < ROWS; r++)
  NE_EACH result[r] = V{};
  for (;; program++) {
    const Instruction instruction = *program;
    const int slot = (instruction.code >> 16) * ROWS;
    const int operand = instruction.operand;
    switch (instruction.code & 0xffff) {
#define NE_CASE(opcode, operands, ...) \
  case opcode:                         \
    NE_EACH {                          \
      const V operands;                \
      result[r] = __VA_ARGS__;         \
    }                                  \
    break;
#define NE_BOTH(first, second) a = first, b = second
#define NE_CONSTANT splat<V>(from_bits(operand))
#define NE_SLOT(shift) stack[(operand >> shift & 0xff) * ROWS + r]
#define NE_UNARY(kind, ...) NE_CASE(kind * FORMS, a = result[r], __VA_ARGS__)
#define NE_BINARY(kind, ...)                                                                      \
  NE_CASE(kind * FORMS + RIGHT_CONSTANT, NE_BOTH(result[r], NE_CONSTANT), __VA_ARGS__)            \
  NE_CASE(kind * FORMS + RIGHT_VARIABLE, NE_BOTH(result[r], variable(operand, r)), __VA_ARGS__)   \
  NE_CASE(kind * FORMS + RIGHT_STACK, NE_BOTH(result[r], stack[slot + r]), __VA_ARGS__)           \
  NE_CASE(kind * FORMS + LEFT_CONSTANT, NE_BOTH(NE_CONSTANT, result[r]), __VA_ARGS__)             \
  NE_CASE(kind * FORMS + LEFT_VARIABLE, NE_BOTH(variable(operand, r), result[r]), __VA_ARGS__)    \
  NE_CASE(kind * FORMS + LEFT_STACK, NE_BOTH(stack[slot + r], result[r]), __VA_ARGS__)
#define NE_TERNARY(kind, ...)                                     \
  case kind * FORMS:                                              \
    NE_EACH {                                                     \
      stack[slot + r] = result[r];                                \
      const V a = NE_SLOT(0), b = NE_SLOT(8), c = NE_SLOT(16);    \
      result[r] = __VA_ARGS__;                                    \
    }                                                             \
    break;
      NE_FUNCTIONS(NE_UNARY, NE_BINARY, NE_TERNARY)
      case PUSH_CONSTANT:
        NE_EACH stack[slot + r] = result[r];
        [[fallthrough]];
      case LOAD_CONSTANT:
        NE_EACH result[r] = NE_CONSTANT;
        break;
      case PUSH_VARIABLE:
        NE_EACH stack[slot + r] = result[r];
        [[fallthrough]];
      case LOAD_VARIABLE:
        NE_EACH result[r] = variable(operand, r);
        break;
      default:
        return;
    }
  }
}

}  // namespace ne
