// Lays out genomes so that a warp's threads, which run neighboring members, load a gene together.
#include "core/platform.h"

namespace ne {

struct Arguments {
  const float* genomes;  // [members, genes]
  float* interleaved;    // [members / SIDE_BY_SIDE rounded up, genes, SIDE_BY_SIDE]; zero past the last member
  Index members;
  Index genes;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index row = item / SIDE_BY_SIDE;
    const Index member = row / a.genes * SIDE_BY_SIDE + item % SIDE_BY_SIDE;
    const Index gene = row % a.genes;
    a.interleaved[item] = member < a.members ? a.genomes[member * a.genes + gene] : 0.f;
  }
}

}  // namespace ne

NE_ENTRY_POINT
