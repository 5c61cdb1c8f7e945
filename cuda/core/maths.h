// Elementary functions from minimax polynomials. The error bounds are in docs/kernels.md.
#pragma once
#include "core/lanes.h"

namespace ne {

constexpr float PI = 3.14159265358979f;

// Accurate for |x| <= 1e5.
template <class V>
NE_FUNCTION void sincos(V x, V& sine, V& cosine) {
  // x = k pi/2 + r, with pi/2 in three parts so that r keeps its relative accuracy.
  V rounded = fma(x, 0.636619772f, ROUNDER);
  V k = rounded - ROUNDER;
#if defined(NE_CUDA) || defined(NE_HAS_FMA)
  V r = fma(k, 1.7151245e-15f, fma(k, 4.371139e-08f, fma(k, -1.5707964f, x)));
#else
  V r = ((x - k * 1.5703125f) - k * 4.837512969970703e-4f) - k * 7.549789954891882e-8f;
#endif
  V r2 = r * r;
  V s = fma(r * r2, fma(fma(r2, -0.000194984841f, 0.00833203629f), r2, -0.166666526f), r);
  V c = fma(fma(r2, 2.43617478e-05f, -0.00138864439f), r2, 0.0416666126f);
  c = fma(fma(c, r2, -0.5f), r2, 1.f);

  auto quadrant = bits(rounded);
  auto swapped = (quadrant & 1) != 0;
  sine = from_bits(bits(select(swapped, c, s)) ^ ((quadrant & 2) << 30));
  cosine = from_bits(bits(select(swapped, s, c)) ^ (((quadrant + 1) & 2) << 30));
}

template <class V>
NE_FUNCTION V sin(V x) {
  V sine, cosine;
  sincos(x, sine, cosine);
  return sine;
}

template <class V>
NE_FUNCTION V cos(V x) {
  V sine, cosine;
  sincos(x, sine, cosine);
  return cosine;
}

// The sine, or with `QUARTER_TURN` the cosine, where the other is not wanted. It takes half of sincos's work.
template <bool QUARTER_TURN, class V>
NE_FUNCTION V wave(V x) {
#if defined(NE_CUDA) || defined(NE_HAS_FMA)
  // x = k pi + r, where k is a whole number for the sine, and a half less for the cosine.
  const V rounded = QUARTER_TURN ? fma(x, 0.318309886f, 0.5f) + ROUNDER : fma(x, 0.318309886f, ROUNDER);
  const V k = QUARTER_TURN ? (rounded - ROUNDER) - 0.5f : rounded - ROUNDER;
  const V r = fma(k, 3.430249e-15f, fma(k, 8.742278e-08f, fma(k, -3.14159274f, x)));
  const V r2 = r * r;
  const V series = fma(fma(fma(r2, 2.6057614e-06f, -0.00019809572f), r2, 0.008333065f), r2, -0.1666666f);
  return from_bits(bits(fma(r * r2, series, r)) ^ ((bits(rounded) & 1) << 31));
#else
  return QUARTER_TURN ? cos(x) : sin(x);
#endif
}

template <class V>
NE_FUNCTION V tan(V x) {
  V sine, cosine;
  sincos(x, sine, cosine);
  return sine / cosine;
}

// Replaces COUNT values by their tanh, a ratio of polynomials of degrees 9 and 8. Past the clip, tanh is 1
// to within rounding. One tanh is a long chain of dependent operations, so several advance side by side.
template <int COUNT, class V>
NE_FUNCTION void tanh_each(V* x) {
  constexpr float P[] = {1.34197765e-08f, 2.06612302e-05f, 0.00349899412f, 0.133839786f, 1.f};
  constexpr float Q[] = {7.80471092e-07f, 0.000329103517f, 0.025890199f, 0.467173001f, 1.f};
  V squares[COUNT], sums[COUNT];
  const auto polynomial = [&](const float* coefficients) __attribute__((always_inline)) {
    NE_UNROLL for (int i = 0; i < COUNT; i++) sums[i] = splat<V>(coefficients[0]);
    NE_UNROLL for (int k = 1; k < 5; k++) {
      NE_UNROLL for (int i = 0; i < COUNT; i++) sums[i] = fma(sums[i], squares[i], coefficients[k]);
    }
  };
  NE_UNROLL for (int i = 0; i < COUNT; i++) x[i] = clip(x[i], -7.99f, 7.99f);
  NE_UNROLL for (int i = 0; i < COUNT; i++) squares[i] = x[i] * x[i];
  polynomial(P);
  NE_UNROLL for (int i = 0; i < COUNT; i++) x[i] *= sums[i];
  polynomial(Q);
  NE_UNROLL for (int i = 0; i < COUNT; i++) x[i] /= sums[i];
}

template <class V>
NE_FUNCTION V tanh(V x) {
  tanh_each<1>(&x);
  return x;
}

// For |x| <= 87.
template <class V>
NE_FUNCTION V exp(V x) {
  // x = k ln 2 + r, and 2^k is built in the exponent bits.
  V rounded = fma(x, 1.44269504f, ROUNDER);
  V k = rounded - ROUNDER;
  V r = fma(k, 2.12194440e-4f, fma(k, -0.693359375f, x));
  V p = fma(fma(fma(fma(r, 0.00138145671f, 0.00836873766f), r, 0.0416683899f), r, 0.166665205f), r, 0.499999934f);
  return (fma(p, r * r, r) + 1.f) * from_bits(((bits(rounded) + 127) & 0xff) << 23);
}

// For positive, finite, normal x.
template <class V>
NE_FUNCTION V log(V x) {
  // x = 2^k m with m in [sqrt(1/2), sqrt(2)), and log m = 2 atanh((m - 1) / (m + 1)).
  auto shifted = (bits(x) & 0x7fffffff) - 0x3f3504f3;
  V k = to_float(shifted >> 23);
  V m = from_bits((shifted & 0x007fffff) + 0x3f3504f3);
  V s = (m - 1.f) / (m + 1.f);
  V s2 = s * s;
  V series = fma(s * s2, fma(fma(s2, 0.298722046f, 0.399775253f), s2, 0.666667765f), s + s);
  return fma(k, 0.693147181f, series);
}

// The angle of the point (x, y), in [-pi, pi]; 0 at the origin.
template <class A, class B>
NE_FUNCTION auto arctan2(A given_y, B given_x) {
  using V = decltype(given_y + given_x);
  const V y = splat<V>(given_y), x = splat<V>(given_x);
  // Into the first octant, and from above tan(pi/8) back by pi/4. There the series is short.
  const V low = min(abs(x), abs(y)), high = max(abs(y), abs(x));
  const auto far = low > 0.414213562f * high;
  const V ratio = select(far, low - high, low) / select(far, low + high, select(high == 0.f, 1.f, high));
  const V square = ratio * ratio;
  V series = splat<V>(-1.f / 19);
  NE_UNROLL for (int k = 17; k > 1; k -= 2) series = fma(series, square, (k & 2 ? -1.f : 1.f) / k);
  V angle = fma(ratio * square, series, ratio) + select(far, PI / 4, 0.f);
  angle = select(abs(y) > abs(x), PI / 2 - angle, angle);
  angle = select(x < 0.f, PI - angle, angle);
  return select(y < 0.f, -angle, angle);
}

}  // namespace ne
