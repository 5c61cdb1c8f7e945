// The loop of trees/tree_data.cu for tiles on CUDA. A whole warp runs one tree, so it never diverges.
//
// A block walks the tiles of one chunk, and each of its warps takes `share` trees through each tile. If
// NE_STAGED is not 0, the block first copies the tile's columns, at most that many, to shared memory.
// Neither the share nor the staging changes the order of a sum.
#pragma once

namespace ne {

constexpr int WARP = 32;
constexpr int WARPS = NE_BLOCK / WARP;
constexpr int TILE = WARP * NE_ROWS;
constexpr int PACK = NE_ROWS < 4 ? NE_ROWS : 4;

// Neighboring rows, which move in one load or store.
struct alignas(4 * PACK) Pack {
  float rows[PACK];
};

// A value for each row of a tile. A thread's own are every WARP-th pack.
struct Strip {
  Pack packs[TILE / PACK];
};

#define NE_EACH_ROW NE_UNROLL for (int r = 0; r < NE_ROWS; r++)

NE_FUNCTION int row_of_lane(int lane, int r) { return (r / PACK * WARP + lane) * PACK + r % PACK; }

NE_FUNCTION void read(const Strip& strip, int lane, float* rows) {
  NE_UNROLL for (int p = 0; p < NE_ROWS / PACK; p++) {
    const Pack pack = strip.packs[p * WARP + lane];
    NE_UNROLL for (int i = 0; i < PACK; i++) rows[p * PACK + i] = pack.rows[i];
  }
}

NE_FUNCTION void write(Strip& strip, int lane, const float* rows) {
  NE_UNROLL for (int p = 0; p < NE_ROWS / PACK; p++) {
    Pack pack;
    NE_UNROLL for (int i = 0; i < PACK; i++) pack.rows[i] = rows[p * PACK + i];
    strip.packs[p * WARP + lane] = pack;
  }
}

// Gives what `interpret` gives. It fetches an operand before it branches on the function, so that a binary
// function is compiled twice and not six times. `column(i)` is input i's strip.
template <class Columns>
NE_FUNCTION void interpret_tile(const Instruction* program, Columns column, Strip* stack, int lane, float* result) {
  using V = float;
  NE_EACH_ROW result[r] = 0.f;
  for (Instruction ahead = *program; ahead.code != END;) {
    const Instruction instruction = ahead;
    ahead = *++program;  // arrives while this one runs
    const int opcode = instruction.code & 0xffff;
    const int kind = opcode / FORMS;
    const int form = opcode % FORMS;
    const int operand = instruction.operand;
    Strip& slot = stack[instruction.code >> 16];

    const bool is_leaf = kind <= VARIABLE;
    const bool on_left = form >= LEFT_CONSTANT;
    const int leaf_source = kind == VARIABLE ? RIGHT_VARIABLE : RIGHT_CONSTANT;
    const int source = is_leaf ? leaf_source : form - LEFT_CONSTANT * on_left;
    if (is_leaf && form) write(slot, lane, result);

    float other[NE_ROWS];
    if (source == RIGHT_CONSTANT) {
      NE_EACH_ROW other[r] = from_bits(operand);
    } else if constexpr (NE_STAGED) {
      read(source == RIGHT_VARIABLE ? column(operand) : slot, lane, other);
    } else if (source == RIGHT_VARIABLE) {  // apart, so that each load is from one known address space
      read(column(operand), lane, other);
    } else {
      read(slot, lane, other);
    }

#define NE_TILE_CASE(label, operands, ...) \
  case label:                              \
    NE_EACH_ROW {                          \
      const V operands;                    \
      result[r] = __VA_ARGS__;             \
    }                                      \
    break;
#define NE_TILE_UNARY(kind, ...) NE_TILE_CASE(2 * kind, a = result[r], __VA_ARGS__)
#define NE_TILE_BINARY(kind, ...)                                   \
  NE_TILE_CASE(2 * kind, NE_BOTH(result[r], other[r]), __VA_ARGS__) \
  NE_TILE_CASE(2 * kind + 1, NE_BOTH(other[r], result[r]), __VA_ARGS__)
#define NE_TILE_TERNARY(kind, ...)                    \
  case 2 * kind: {                                    \
    float third[NE_ROWS];                             \
    write(slot, lane, result);                        \
    read(stack[operand & 0xff], lane, result);        \
    read(stack[operand >> 8 & 0xff], lane, other);    \
    read(stack[operand >> 16 & 0xff], lane, third);   \
    NE_EACH_ROW {                                     \
      const V a = result[r];                          \
      const V b = other[r];                           \
      const V c = third[r];                           \
      result[r] = __VA_ARGS__;                        \
    }                                                 \
    break;                                            \
  }
    switch (2 * kind + on_left) {
      NE_FUNCTIONS(NE_TILE_UNARY, NE_TILE_BINARY, NE_TILE_TERNARY)
      default:  // a leaf
        NE_EACH_ROW result[r] = other[r];
    }
  }
}

NE_FUNCTION float warp_total(float value) {
  NE_UNROLL for (int distance = WARP / 2; distance; distance /= 2) value += __shfl_xor_sync(0xffffffffu, value, distance);
  return value;
}

// The launch has whole blocks of items, so all of a block's threads reach each barrier.
NE_FUNCTION void run(const Arguments& a, Work& work) {
  __shared__ Strip strips[NE_STAGED + WARPS * NE_STACK_DEPTH];
  const int lane = threadIdx.x % WARP;
  const int warp = threadIdx.x / WARP;
  Strip* const stack = strips + NE_STAGED + warp * NE_STACK_DEPTH;
  const Index blocks_per_chunk = (a.trees + WARPS * a.share - 1) / (WARPS * a.share);

  for (Index item; work.next(item);) {
    const Index chunk = item / NE_BLOCK / blocks_per_chunk;
    const Index first_tree = (item / NE_BLOCK % blocks_per_chunk * WARPS + warp) * a.share;
    const int tree_count = a.trees - first_tree < a.share ? a.trees - first_tree : a.share;
    double totals[NE_SUMS + 1] = {};  // lane t keeps those of the warp's tree t

    for (Index first = chunk * a.chunk; first < (chunk + 1) * a.chunk && first < a.rows; first += TILE) {
      const int live_rows = a.rows - first < TILE ? a.rows - first : TILE;
      const auto in_table = [&](int i) -> const Strip& {
        return *reinterpret_cast<const Strip*>(a.columns + i * a.padded + first);
      };
      const auto column = [&](int i) -> const Strip& { return NE_STAGED ? strips[i] : in_table(i); };
      if constexpr (NE_STAGED) {
        __syncthreads();  // every warp is done with the last tile
        // Unrolled, this loop takes 168 registers, which would halve the resident warps.
        NE_ROLLED for (int i = warp; i < a.width; i += WARPS) {
          float rows[NE_ROWS];
          read(in_table(i), lane, rows);
          write(strips[i], lane, rows);
        }
        __syncthreads();
      }

      for (int tree_index = 0; tree_index < tree_count; tree_index++) {
        const Index tree = first_tree + tree_index;
        float results[NE_ROWS];
        interpret_tile(program_of(a, tree), column, stack, lane, results);
        if constexpr (NE_SUMS == 0) {
          write(*reinterpret_cast<Strip*>(a.results + tree * a.padded + first), lane, results);
        } else {
          float targets[NE_ROWS];
          float sums[NE_SUMS + 1] = {};
          read(column(target_column(a, tree)), lane, targets);
          NE_EACH_ROW {
            const float value = NE_SUMS == 1 ? results[r] - targets[r] : results[r];
            if (row_of_lane(lane, r) < live_rows) add_terms(sums, value, targets[r]);
          }
          NE_UNROLL for (int i = 0; i < NE_SUMS; i++) {
            const float total = warp_total(sums[i]);
            if (lane == tree_index) totals[i] += total;
          }
        }
      }
    }
    if (lane < tree_count) {
      NE_UNROLL for (int i = 0; i < NE_SUMS; i++) store_total(a, (first_tree + lane) * chunk_count(a) + chunk, i, totals[i]);
    }
  }
}

}  // namespace ne
