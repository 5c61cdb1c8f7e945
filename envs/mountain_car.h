// Gymnasium's MountainCar and, with NE_CONTINUOUS, MountainCarContinuous. State: position, velocity.
#include "rollout/task.h"

namespace ne {

struct Task {
  static constexpr int STATE = 2;
  static constexpr bool DISCRETE = !NE_CONTINUOUS;

  static NE_FUNCTION void observe(const Lane* state, Lane* observation) {
    observation[0] = state[0];
    observation[1] = state[1];
  }

  static NE_FUNCTION Outcome step(Lane* state, const Lane* action, Mask, const int*) {
    constexpr float WALL = -1.2f;
    constexpr float EDGE = 0.6f;
    constexpr float MAX_SPEED = 0.07f;
    constexpr float GRAVITY = 0.0025f;
    constexpr float GOAL = DISCRETE ? 0.5f : 0.45f;
    Lane &position = state[0], &velocity = state[1];

    const Lane push = DISCRETE ? (action[0] - 1.f) * 0.001f : clip(action[0], -1.f, 1.f) * 0.0015f;
    velocity = clip(velocity + fma(-GRAVITY, cos(3.f * position), push), -MAX_SPEED, MAX_SPEED);
    position = clip(position + velocity, WALL, EDGE);
    velocity = select((position == WALL) & (velocity < 0.f), 0.f, velocity);

    const Mask arrived = (position >= GOAL) & (velocity >= NE_GOAL_VELOCITY);
    if (DISCRETE) return {splat<Lane>(-1.f), arrived};
    return {fma(-0.1f * action[0], action[0], select(arrived, 100.f, 0.f)), arrived};
  }
};

}  // namespace ne
