// A user's torch module, for act.cu. Torch has already run it: a world's "genome" is its outputs.
#pragma once
#include "controller.h"

namespace ne {

NE_FUNCTION void control(const float* genome, const float*, const float*, float*, float* outputs) {
  for (int i = 0; i < OUTPUTS; i++) outputs[i] = genome[i];
}

}  // namespace ne
