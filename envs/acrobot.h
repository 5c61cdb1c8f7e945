// Gymnasium's Acrobot: two links of unit length, mass and inertia, with their centers of mass halfway.
// State: the shoulder's and the elbow's angles, then their angular velocities.
#include "rollout/task.h"

namespace ne {

struct Task {
  static constexpr int STATE = 4;
  static constexpr bool DISCRETE = true;

  static NE_FUNCTION void observe(const Lane* state, Lane* observation) {
    sincos(state[0], observation[1], observation[0]);
    sincos(state[1], observation[3], observation[2]);
    observation[4] = state[2];
    observation[5] = state[3];
  }

  // Solves M(q) q'' = (0, torque) - bias(q, q').
  static NE_FUNCTION void rates(const Lane* state, Lane torque, Lane* rate) {
    constexpr float GRAVITY = 9.8f;
    constexpr float ELBOW_INERTIA = 1.25f;
    Lane sin1, cos1, sin2, cos2;
    sincos(state[0], sin1, cos1);
    sincos(state[1], sin2, cos2);
    const Lane spin1 = state[2], spin2 = state[3];

    const Lane shoulder_inertia = cos2 + 3.5f;
    const Lane coupling = fma(0.5f, cos2, ELBOW_INERTIA);
    const Lane elbow_weight = 0.5f * GRAVITY * fma(sin1, cos2, cos1 * sin2);
    const Lane bias1 = fma(-sin2 * spin2, fma(0.5f, spin2, spin1), fma(1.5f * GRAVITY, sin1, elbow_weight));
    const Lane force2 = torque - fma(0.5f * spin1 * spin1, sin2, elbow_weight);
    const Lane inverse = 1.f / fma(ELBOW_INERTIA, shoulder_inertia, -coupling * coupling);

    rate[0] = spin1;
    rate[1] = spin2;
    rate[2] = -fma(ELBOW_INERTIA, bias1, coupling * force2) * inverse;
    rate[3] = fma(shoulder_inertia, force2, coupling * bias1) * inverse;
  }

  static NE_FUNCTION Outcome step(Lane* state, const Lane* action, Mask, const int*) {
    constexpr float DT = 0.2f;
    Lane probe[STATE], sum[STATE] = {}, rate[STATE];
    NE_UNROLL for (int i = 0; i < STATE; i++) probe[i] = state[i];
    NE_UNROLL for (int stage = 0; stage < 4; stage++) {  // classical Runge-Kutta
      rates(probe, action[0] - 1.f, rate);
      NE_UNROLL for (int i = 0; i < STATE; i++) {
        sum[i] = fma(stage == 0 || stage == 3 ? 1.f : 2.f, rate[i], sum[i]);
        probe[i] = fma(stage < 2 ? DT / 2 : DT, rate[i], state[i]);
      }
    }
    state[0] = wrap_angle(fma(DT / 6, sum[0], state[0]));
    state[1] = wrap_angle(fma(DT / 6, sum[1], state[1]));
    state[2] = clip(fma(DT / 6, sum[2], state[2]), -4.f * PI, 4.f * PI);
    state[3] = clip(fma(DT / 6, sum[3], state[3]), -9.f * PI, 9.f * PI);

    Lane sin1, cos1, sin2, cos2;
    sincos(state[0], sin1, cos1);
    sincos(state[1], sin2, cos2);
    const Mask raised = fma(sin1, sin2, -fma(cos1, cos2, cos1)) > 1.f;  // the tip's height
    return {select(raised, 0.f, -1.f), raised};
  }
};

}  // namespace ne
