// One step of Adam (Kingma and Ba, 2015), in place, with each network's gradient clipped to a norm.
// An item is SPAN parameters. Every part of the parameters has a multiple of that.
#include "core/maths.h"

namespace ne {

struct Arguments {
  float* parameters;      // [count]: the actor's weights, the critic's, then log_std
  float* moments;         // [2, count]
  const float* gradient;  // [count]
  const float* norms;     // [2]: of the actor's gradient, and of the critic's
  const float* rates;     // [2]: their learning rates, with Adam's correction of the bias
  Index critic_first;
  Index critic_end;
  Index count;
  float max_norm;
  float max_log_std;
};

constexpr int SPAN = NE_SPAN;
constexpr float MIN_LOG_STD = -7;

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index first = item * SPAN;
    const int network = first >= a.critic_first && first < a.critic_end;
    const float norm = a.norms[network];
    if (norm - norm != 0) continue;  // one gradient that is not finite must not end the run
    const float scale = a.max_norm / max(norm, a.max_norm), rate = a.rates[network];
    const float low = first < a.critic_end ? -3e38f : MIN_LOG_STD, high = first < a.critic_end ? 3e38f : a.max_log_std;
    float means[SPAN], squares[SPAN], parameters[SPAN];
    for (int i = 0; i < SPAN; i++) {
      const float gradient = scale * a.gradient[first + i];
      means[i] = fma(0.9f, a.moments[first + i], 0.1f * gradient);
      squares[i] = fma(0.999f, a.moments[a.count + first + i], 0.001f * gradient * gradient);
      // A dead unit's moments would decay into subnormal numbers, on which a CPU is slow.
      means[i] = abs(means[i]) < 1e-30f ? 0.f : means[i];
      squares[i] = squares[i] < 1e-30f ? 0.f : squares[i];
      const float step = rate * means[i] / (sqrt(squares[i]) + 1e-8f);
      parameters[i] = clip(a.parameters[first + i] - step, low, high);
    }
    for (int i = 0; i < SPAN; i++) a.moments[first + i] = means[i];
    for (int i = 0; i < SPAN; i++) a.moments[a.count + first + i] = squares[i];
    for (int i = 0; i < SPAN; i++) a.parameters[first + i] = parameters[i];
  }
}

}  // namespace ne

NE_ENTRY_POINT
