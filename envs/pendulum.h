// Gymnasium's Pendulum, of unit mass and length. State: angle from upright, angular velocity.
#include "rollout/task.h"

namespace ne {

struct Task {
  static constexpr int STATE = 2;
  static constexpr bool DISCRETE = false;

  static NE_FUNCTION void observe(const Lane* state, Lane* observation) {
    sincos(state[0], observation[1], observation[0]);
    observation[2] = state[1];
  }

  static NE_FUNCTION Outcome step(Lane* state, const Lane* action, Mask, const int*) {
    constexpr float DT = 0.05f;
    constexpr float MAX_SPIN = 8.f;
    constexpr float MAX_TORQUE = 2.f;
    Lane &angle = state[0], &spin = state[1];
    const Lane torque = clip(action[0], -MAX_TORQUE, MAX_TORQUE);

    const Lane cost = fma(angle, angle, fma(0.1f * spin, spin, 0.001f * torque * torque));
    spin = clip(fma(3.f * DT, torque, fma(1.5f * NE_G * DT, sin(angle), spin)), -MAX_SPIN, MAX_SPIN);
    angle = wrap_angle(fma(DT, spin, angle));  // wrapped, so that float32 keeps its precision
    return {-cost};
  }
};

}  // namespace ne
