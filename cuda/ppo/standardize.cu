// Turns a segment's observations into the networks' features, and sums their moments for the normalizer.
// An item is SPAN features of a chunk of rows.
#include "rollout/segment.h"

namespace ne {

struct Arguments {
  const float* observations;    // [size, observed]
  const unsigned char* events;  // [counted]: only the rows that are samples count in the moments
  const int* columns;           // [count]: the observation that each feature is
  const float* scaling;         // [2, width], by feature
  float* features;              // [size, width]; 0 for the padding, and in place of what is not finite
  double* moments;              // [chunks, 2, width]: the sums of (x - mean) and of its square
  Index size;
  Index counted;
  int observed;
  int count;
  int width;
  int chunk;
};

constexpr int SPAN = NE_SPAN;

NE_FUNCTION void run(const Arguments& a, Work& work) {
  const int parts = a.width / SPAN;
  for (Index item; work.next(item);) {
    const Index chunk = item / parts;
    const int first = int(item % parts) * SPAN;
    const bool is_run = first + SPAN <= a.count && a.columns[first + SPAN - 1] == a.columns[first] + SPAN - 1;
    float sums[SPAN] = {}, squares[SPAN] = {};
    for (Index row = chunk * a.chunk; row < (chunk + 1) * a.chunk && row < a.size; row++) {
      const float* observation = a.observations + row * a.observed;
      float x[SPAN], features[SPAN];
      if (is_run) {
        for (int i = 0; i < SPAN; i++) x[i] = observation[a.columns[first] + i];
      } else {
        for (int i = 0; i < SPAN; i++) x[i] = first + i < a.count ? observation[a.columns[first + i]] : 0.f;
      }
      const bool counts = row < a.counted && a.events[row] != IDLED;
      for (int i = 0; i < SPAN; i++) {
        const float deviation = x[i] - a.scaling[first + i];
        const float feature = clip(deviation * a.scaling[a.width + first + i], -NE_INPUT_CLIP, NE_INPUT_CLIP);
        features[i] = feature == feature ? feature : 0.f;
        const float term = counts ? deviation : 0.f;
        sums[i] += term;
        squares[i] = fma(term, term, squares[i]);
      }
      for (int i = 0; i < SPAN; i++) a.features[row * a.width + first + i] = features[i];
    }
    double* moments = a.moments + chunk * 2 * a.width + first;
    for (int i = 0; i < SPAN; i++) moments[i] = sums[i], moments[a.width + i] = squares[i];
  }
}

}  // namespace ne

NE_ENTRY_POINT
