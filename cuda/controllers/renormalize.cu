// Rewrites networks that were made for one normalizer, so that they act the same behind another.
// The difference goes into the first layer. An item is one neuron of that layer, of one member.
#include "core/platform.h"

namespace ne {

struct Arguments {
  float* genomes;            // [members, genes]
  const float* old_scaling;  // [members, 2, inputs]: mean, 1 / deviation
  const float* new_scaling;
  Index genes;
  Index inputs;
  Index rows;                // of weights in the first layer: the inputs, then any memory
  Index neurons;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index member = item / a.neurons;
    const float* old_mean = a.old_scaling + member * 2 * a.inputs;
    const float* new_mean = a.new_scaling + member * 2 * a.inputs;
    float* column = a.genomes + member * a.genes + item % a.neurons;
    float shift = 0.f;
    for (Index input = 0; input < a.inputs; input++) {
      const float old_inverse = old_mean[a.inputs + input], new_inverse = new_mean[a.inputs + input];
      if (new_inverse == 0.f) continue;  // --inputs hides it
      shift += (new_mean[input] - old_mean[input]) * old_inverse * column[input * a.neurons];
      column[input * a.neurons] *= old_inverse / new_inverse;
    }
    column[a.rows * a.neurons] += shift;
  }
}

}  // namespace ne

NE_ENTRY_POINT
