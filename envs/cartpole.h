// Gymnasium's CartPole. State: cart position and velocity, pole angle and angular velocity.
#include "rollout/task.h"

namespace ne {

struct Task {
  static constexpr int STATE = 4;
  static constexpr bool DISCRETE = true;

  static NE_FUNCTION void observe(const Lane* state, Lane* observation) {
    NE_UNROLL for (int i = 0; i < STATE; i++) observation[i] = state[i];
  }

  static NE_FUNCTION Outcome step(Lane* state, const Lane* action, Mask, const int*) {
    constexpr float GRAVITY = 9.8f;
    constexpr float POLE_MASS = 0.1f;
    constexpr float TOTAL_MASS = 1.1f;
    constexpr float HALF_LENGTH = 0.5f;
    constexpr float PUSH = 10.f;
    constexpr float DT = 0.02f;
    constexpr float MAX_POSITION = 2.4f;
    constexpr float MAX_ANGLE = 12.f * PI / 180.f;
    constexpr float LEVER = POLE_MASS * HALF_LENGTH / TOTAL_MASS;
    Lane& position = state[0];
    Lane& velocity = state[1];
    Lane& angle = state[2];
    Lane& spin = state[3];

    Lane sine, cosine;
    sincos(angle, sine, cosine);
    const Lane push = select(action[0] > 0.5f, PUSH / TOTAL_MASS, -PUSH / TOTAL_MASS);
    const Lane drive = fma(LEVER * spin * spin, sine, push);
    const Lane mobility = 1.f / fma(-LEVER * cosine, cosine, HALF_LENGTH * 4.f / 3.f);
    const Lane angular_acceleration = fma(-cosine, drive, GRAVITY * sine) * mobility;
    const Lane acceleration = fma(-LEVER * cosine, angular_acceleration, drive);

    position = fma(DT, velocity, position);
    velocity = fma(DT, acceleration, velocity);
    angle = fma(DT, spin, angle);
    spin = fma(DT, angular_acceleration, spin);

    const Mask fallen = (abs(position) > MAX_POSITION) | (abs(angle) > MAX_ANGLE);
    return {NE_SUTTON_BARTO_REWARD ? select(fallen, -1.f, 0.f) : splat<Lane>(1.f), fallen};
  }
};

}  // namespace ne
