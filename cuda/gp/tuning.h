// GP tunes its champion's constants by an evolution strategy, whose probes are an island's last members.
#pragma once
#include "gp/grammar.h"
#include "core/warp.h"

namespace ne {

struct Island {
  Index first_probe;  // among all the members
  Index probes;       // an even number
  float constant_sigma;
  float constant_range;
};

}  // namespace ne
