// The lane type and its primitive operations.
//
// `Lane` is one float on CUDA and NE_VECTORS native SIMD registers on the CPU (0: one float). Code
// templated on it gives the same bits everywhere, since every operation here is correctly rounded
// and the compilers may not contract or reorder. Comparing lanes gives a mask for `select`.
#pragma once
#include "core/platform.h"

#if defined(NE_CUDA) || !NE_VECTORS
#define NE_LANES 1
#elif defined(__AVX512F__)
#define NE_LANES (16 * NE_VECTORS)
#elif defined(__AVX2__)
#define NE_LANES (8 * NE_VECTORS)
#else
#define NE_LANES (4 * NE_VECTORS)
#endif

namespace ne {

constexpr int LANES = NE_LANES;

#ifdef NE_CUDA
NE_FUNCTION int bits(float x) { return __float_as_int(x); }
NE_FUNCTION float from_bits(int x) { return __int_as_float(x); }
NE_FUNCTION float fused(float a, float b, float c) { return __fmaf_rn(a, b, c); }
NE_FUNCTION float sqrt(float x) { return __fsqrt_rn(x); }
#else
NE_FUNCTION int bits(float x) { return __builtin_bit_cast(int, x); }
NE_FUNCTION float from_bits(int x) { return __builtin_bit_cast(float, x); }
NE_FUNCTION float sqrt(float x) { return __builtin_sqrtf(x); }
#if defined(__FMA__) || defined(__aarch64__)
#define NE_HAS_FMA
NE_FUNCTION float fused(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
#else
NE_FUNCTION float fused(float a, float b, float c) { return a * b + c; }
#endif
#endif

NE_FUNCTION float spread(float x, float) { return x; }
NE_FUNCTION float to_float(int x) { return float(x); }
NE_FUNCTION int to_int(float x) { return int(x); }
NE_FUNCTION bool any(bool mask) { return mask; }

template <class V>
NE_FUNCTION V get(const V& value, int) { return value; }
template <class V, class T>
NE_FUNCTION void set(V& value, int, T element) { value = element; }

#if NE_LANES == 1

using Lane = float;
using IntLane = int;
using BitLane = unsigned;
using Mask = bool;

#else

typedef float Lane __attribute__((vector_size(4 * LANES)));
typedef int IntLane __attribute__((vector_size(4 * LANES)));
typedef unsigned BitLane __attribute__((vector_size(4 * LANES)));
using Mask = IntLane;

NE_FUNCTION IntLane bits(Lane x) { return (IntLane)x; }
NE_FUNCTION Lane from_bits(IntLane x) { return (Lane)x; }
NE_FUNCTION Lane to_float(IntLane x) { return __builtin_convertvector(x, Lane); }
NE_FUNCTION IntLane to_int(Lane x) { return __builtin_convertvector(x, IntLane); }
NE_FUNCTION Lane spread(Lane x, Lane) { return x; }
NE_FUNCTION Lane spread(float x, Lane) { return x - Lane{}; }  // x - 0 keeps the sign of -0

NE_FUNCTION float get(const Lane& value, int lane) { return value[lane]; }
NE_FUNCTION int get(const IntLane& value, int lane) { return value[lane]; }
NE_FUNCTION void set(Lane& value, int lane, float element) { value[lane] = element; }
NE_FUNCTION void set(IntLane& value, int lane, int element) { value[lane] = element; }
NE_FUNCTION void set(Mask& mask, int lane, bool element) { mask[lane] = -int(element); }

#if __has_builtin(__builtin_elementwise_sqrt) && defined(NE_HAS_FMA)
NE_FUNCTION Lane fused(Lane a, Lane b, Lane c) { return __builtin_elementwise_fma(a, b, c); }
NE_FUNCTION Lane sqrt(Lane x) { return __builtin_elementwise_sqrt(x); }
NE_FUNCTION bool any(Mask mask) { return __builtin_reduce_or(mask >> 31) != 0; }
#else
NE_FUNCTION Lane fused(Lane a, Lane b, Lane c) {
  Lane result;
  NE_UNROLL for (int i = 0; i < LANES; i++) result[i] = fused(a[i], b[i], c[i]);
  return result;
}
NE_FUNCTION Lane sqrt(Lane x) {
  NE_UNROLL for (int i = 0; i < LANES; i++) x[i] = sqrt(x[i]);
  return x;
}
NE_FUNCTION bool any(Mask mask) {
  int all = 0;
  NE_UNROLL for (int i = 0; i < LANES; i++) all |= mask[i];
  return all != 0;
}
#endif

#endif

// The operations below take any mix of lanes and floats.
template <class V, class T>
NE_FUNCTION V splat(T x) { return spread(x, V{}); }

template <class A, class B, class C>
NE_FUNCTION auto fma(A a, B b, C c) {
  using V = decltype(a * b + c);
  return fused(splat<V>(a), splat<V>(b), splat<V>(c));
}

template <class M, class A, class B>
NE_FUNCTION auto select(M mask, A a, B b) {
  using V = decltype(to_float(mask) + a + b);
  if constexpr (sizeof(M) > sizeof(int)) return mask < 0 ? splat<V>(a) : splat<V>(b);  // blends read the sign bit
  else return mask ? splat<V>(a) : splat<V>(b);
}

// Returns a value that is about to be stored. Clang would turn the store of a `select` into a masked
// store, which takes AMD's processors over twenty cycles.
NE_FUNCTION Lane whole(Lane x) {
#if NE_LANES == 8 && defined(__AVX2__)
  asm("" : "+x"(x));
#endif
  return x;
}

// A NaN in the first operand passes through min, max and clip.
template <class A, class B>
NE_FUNCTION auto min(A a, B b) { return select(b < a, b, a); }
template <class A, class B>
NE_FUNCTION auto max(A a, B b) { return select(b > a, b, a); }
template <class V, class A, class B>
NE_FUNCTION V clip(V x, A low, B high) { return min(max(x, low), high); }
template <class V>
NE_FUNCTION V abs(V x) { return from_bits(bits(x) & 0x7fffffff); }

// Stays zero while every x is finite, and is NaN ever after one is not.
template <class V>
NE_FUNCTION V taint(V so_far, V x) { return fma(x, 0.f, so_far); }

// Each lane's element of an array of floats that are held as their bits.
NE_FUNCTION Lane gather(const int* words, IntLane index) {
#if NE_LANES == 16 && defined(__AVX512F__) && defined(__clang__)
  return from_bits(__builtin_ia32_gathersiv16si(IntLane{}, words, index, 0xffff, sizeof(int)));
#else
  IntLane result{};
  NE_UNROLL for (int lane = 0; lane < LANES; lane++) set(result, lane, words[get(index, lane)]);
  return from_bits(result);
#endif
}

// Adding this rounds a float below 2^22 to an integer and leaves that integer in the low bits.
constexpr float ROUNDER = 12582912.f;

template <class V>
NE_FUNCTION V rint(V x) { return (x + ROUNDER) - ROUNDER; }

}  // namespace ne
