// Trees and the programs that they are lowered to.
//
// A tree is three arrays in prefix order, padded with zeros: each node's kind, its value (a constant,
// or a variable's index) and the size of its subtree. So a subtree is a slice.
// NE_FUNCTIONS(UNARY, BINARY, TERNARY) lists (kind, expression in a, b, c) and is generated from
// neuroevo/trees/functions.py.
#pragma once
#include "maths.h"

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
constexpr int STACK_DEPTH = 17;

// Runs a program. `variable(i)` gives input i as a V.
template <class V, class Variables>
NE_FUNCTION V interpret(const Instruction* program, Variables variable) {
  Scratch<V, STACK_DEPTH, Instruction> stack;
  V result{};
  for (;; program++) {
    const Instruction instruction = *program;
    const int slot = instruction.code >> 16, operand = instruction.operand;
    switch (instruction.code & 0xffff) {
#define NE_CASE(opcode, operands, ...) \
  case opcode: {                       \
    const V operands;                  \
    result = __VA_ARGS__;              \
    break;                             \
  }
#define NE_BOTH(first, second) a = first, b = second
#define NE_SLOTS a = stack[operand & 0xff], b = stack[operand >> 8 & 0xff], c = stack[operand >> 16]
#define NE_UNARY(kind, ...) NE_CASE(kind * FORMS, a = result, __VA_ARGS__)
#define NE_BINARY(kind, ...)                                                                           \
  NE_CASE(kind * FORMS + RIGHT_CONSTANT, NE_BOTH(result, splat<V>(from_bits(operand))), __VA_ARGS__)   \
  NE_CASE(kind * FORMS + RIGHT_VARIABLE, NE_BOTH(result, variable(operand)), __VA_ARGS__)              \
  NE_CASE(kind * FORMS + RIGHT_STACK, NE_BOTH(result, stack[slot]), __VA_ARGS__)                       \
  NE_CASE(kind * FORMS + LEFT_CONSTANT, NE_BOTH(splat<V>(from_bits(operand)), result), __VA_ARGS__)    \
  NE_CASE(kind * FORMS + LEFT_VARIABLE, NE_BOTH(variable(operand), result), __VA_ARGS__)               \
  NE_CASE(kind * FORMS + LEFT_STACK, NE_BOTH(stack[slot], result), __VA_ARGS__)
#define NE_TERNARY(kind, ...) \
  case kind * FORMS: {        \
    stack[slot] = result;     \
    const V NE_SLOTS;         \
    result = __VA_ARGS__;     \
    break;                    \
  }
      NE_FUNCTIONS(NE_UNARY, NE_BINARY, NE_TERNARY)
      case PUSH_CONSTANT:
        stack[slot] = result;
        [[fallthrough]];
      case LOAD_CONSTANT:
        result = splat<V>(from_bits(operand));
        break;
      case PUSH_VARIABLE:
        stack[slot] = result;
        [[fallthrough]];
      case LOAD_VARIABLE:
        result = variable(operand);
        break;
      default:
        return result;
    }
  }
}

}  // namespace ne
