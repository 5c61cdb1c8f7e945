// For each gene, the weighted sums of its noise z and of z^2 - 1, over each chunk of an island's rows.
// They estimate the gradients of the center and of the deviation.
//
// Under low-rank noise a weight's z is the mean product of its two factors, times sqrt(rank). The
// weights into a neuron then share one deviation, which scales its right factors, so z^2 is theirs.
// Whole genomes are one layer that has only biases.
#include "core/lanes.h"

namespace ne {

struct Layer {
  Index inputs, outputs, genes, left, right, biases;  // see LayerFactors in controllers/controller.py
};

struct Arguments {
  const float* noise;     // [islands, most_rows, width]
  const double* weights;  // [members]
  const Index* edges;     // [islands + 1]: where each island's members start
  const Index* layers;    // [layers, 6]
  float* sums;            // [islands, chunks, 2, genes]
  Index genes;
  Index width;
  Index most_rows;
  Index chunks;
  Index chunk;            // rows
  Index parts;            // items for each chunk: NE_SPAN genes of one row of a layer
  int rank;
  int mirrored;
  int wants_squares;      // if not, the second sums are zero
};

// Genes that lie side by side in one row of a layer.
struct Span {
  Layer layer;
  Index input, output, count;
};

NE_FUNCTION Span find_span(const Layer* layers, Index part) {
  for (;; layers++) {
    const Layer layer = *layers;
    const Index across = (layer.outputs + NE_SPAN - 1) / NE_SPAN;
    if (part < (layer.inputs + 1) * across) {
      const Index output = part % across * NE_SPAN;
      const Index left = layer.outputs - output;
      return {layer, part / across, output, left < NE_SPAN ? left : NE_SPAN};
    }
    part -= (layer.inputs + 1) * across;
  }
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index island = item / a.parts / a.chunks;
    const Index chunk = item / a.parts % a.chunks;
    const Span span = find_span(reinterpret_cast<const Layer*>(a.layers), item % a.parts);
    const Layer& layer = span.layer;
    const Index rows = (a.edges[island + 1] - a.edges[island]) / (a.mirrored ? 2 : 1);
    const double* weights = a.weights + a.edges[island];

    float firsts[NE_SPAN] = {}, seconds[NE_SPAN] = {};
    const auto add = [&](const float* z, float first_weight, float second_weight) __attribute__((always_inline)) {
      for (int i = 0; i < NE_SPAN && i < span.count; i++) firsts[i] += first_weight * z[i];
      if (!a.wants_squares) return;
      for (int i = 0; i < NE_SPAN && i < span.count; i++) seconds[i] += second_weight * (z[i] * z[i] - 1.f);
    };
    for (Index row = chunk * a.chunk; row < (chunk + 1) * a.chunk && row < rows; row++) {
      const double mirror = a.mirrored ? weights[rows + row] : 0;
      const float difference = float(weights[row] - mirror);
      const float both = float(weights[row] + mirror);
      const float* noise = a.noise + (island * a.most_rows + row) * a.width;
      if (span.input == layer.inputs) {
        add(noise + layer.biases + span.output, difference, both);
        continue;
      }
      for (int k = 0; k < a.rank; k++) {
        const float left = noise[layer.left + k * layer.inputs + span.input] / sqrt(float(a.rank));
        add(noise + layer.right + k * layer.outputs + span.output, difference * left, both / float(a.rank));
      }
    }

    float* sums = a.sums + (island * a.chunks + chunk) * 2 * a.genes + layer.genes + span.input * layer.outputs + span.output;
    for (int i = 0; i < NE_SPAN && i < span.count; i++) {
      sums[i] = firsts[i];
      sums[a.genes + i] = seconds[i];
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
