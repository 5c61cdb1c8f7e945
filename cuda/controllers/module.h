// A user's torch module, for rollout/act.cu. Torch has already run it: a world's "genome" is its outputs.
#pragma once
#include "controllers/controller.h"

namespace ne {

NE_FUNCTION void control(Member member, const float*, float*, float* outputs) {
  for (int i = 0; i < OUTPUTS; i++) outputs[i] = member.genome[i];
}

}  // namespace ne
