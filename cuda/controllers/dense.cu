// One linear layer of a user's torch module, with each member's own weights.
// The specialization includes controllers/network.h, for a network of that one layer.

namespace ne {

struct Arguments {
  const float* weights;  // [members, INPUTS + 1, OUTPUTS], biases last
  const float* inputs;   // [rows, INPUTS], a member's rows together
  float* outputs;        // [rows, OUTPUTS]
  Index rows_per_member;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index row; work.next(row);) {
    const float* weights = a.weights + row / a.rows_per_member * GENES;
    const Parameters<const float*, const float*> parameters{weights, nullptr};
    layer<INPUTS, OUTPUTS, false, float>(parameters, a.inputs + row * INPUTS, a.outputs + row * OUTPUTS);
  }
}

}  // namespace ne

NE_ENTRY_POINT
