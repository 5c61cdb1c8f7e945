// One controller step for each live world, for simulators that step outside our kernels.
// The specialization includes controllers/network.h or controllers/formulas.h.

namespace ne {

struct Arguments {
  const float* genomes;       // [members, GENES]
  const int* groups;          // [members]: which shared genome and which normalizer
  const float* shared;        // [groups, SHARED_GENES]
  const float* scaling;   // [groups, 2, INPUTS]
  const float* bounds;        // [4, OUTPUTS]
  const float* observations;  // [worlds, INPUTS]
  unsigned char* status;      // [worlds]
  float* memory;              // [worlds, MEMORY]
  double* moments;            // [worlds, 2, INPUTS]: sums of (x - mean) and of its square
  float* actions;             // [worlds, OUTPUTS]
  int episodes;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index world; work.next(world);) {
    float* action = a.actions + world * OUTPUTS;
    if (a.status[world] == LIVE) {
      const Member member = find_member(a, world / a.episodes);
      const float* observation = a.observations + world * INPUTS;
      control(member, observation, a.memory + world * MEMORY, action);

      int finite = 1;
      for (int i = 0; i < INPUTS; i++) finite &= taint(0.f, observation[i]) == 0.f;
      for (int i = 0; i < OUTPUTS; i++) finite &= taint(0.f, action[i] * a.bounds[i]) == 0.f;
      if (!finite) a.status[world] = FAILED;
      if (NE_MOMENTS) {
        double* moments = a.moments + world * 2 * INPUTS;
        for (int i = 0; i < INPUTS; i++) {
          const double deviation = double(observation[i]) - double(member.normalizer[i]);
          moments[i] += deviation;
          moments[INPUTS + i] += deviation * deviation;
        }
      }
    }
    // Worlds that are over still get a valid action, since some simulators step them all the same.
    for (int i = 0; i < OUTPUTS; i++) action[i] = to_action(a.status[world] == LIVE ? action[i] : 0.f, a.bounds, i);
  }
}

}  // namespace ne

NE_ENTRY_POINT
