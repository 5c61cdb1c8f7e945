// Moves each family's center towards its better members, and scores the family.
// An item is one node of one family.
#include "scoring/scores.h"
#include "gp/terms.h"

namespace ne {

struct Arguments {
  const Island* islands;
  const int* groups;           // [families]: each one's island
  const unsigned char* kinds;  // the centers, [families, member_nodes]
  const float* values;
  const float* member_values;  // [families, family_size, member_nodes]
  const double* fitness;       // [families, family_size]
  const double* weights;       // the same: by rank, summing to 1, or all 0 where the members tie
  float* new_values;           // [families, member_nodes]
  double* scores;              // [families]
  int family_size;
  int member_nodes;
};

// The mean fitness. A member that failed counts as the worst of the others.
NE_FUNCTION double score_of(const double* fitness, int count) {
  double worst = -failure();
  for (int i = 0; i < count; i++) worst = is_finite(fitness[i]) && fitness[i] < worst ? fitness[i] : worst;
  if (!is_finite(worst)) return failure();
  double total = 0;
  for (int i = 0; i < count; i++) total += larger(fitness[i], worst);
  return total / count;
}

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index family = item / a.member_nodes;
    const Index first = family * a.family_size;
    const int node = int(item % a.member_nodes);
    if (node == 0) a.scores[family] = score_of(a.fitness + first, a.family_size);

    const float center = a.values[item];
    a.new_values[item] = center;
    if (a.kinds[item] != CONSTANT) continue;
    double step = 0;
    for (Index member = first; member < first + a.family_size; member++) {
      step += a.weights[member] * double(a.member_values[member * a.member_nodes + node] - center);
    }
    const float moved = center + a.islands[a.groups[family]].learning_rate * float(step);
    if (moved != center && moved == moved) a.new_values[item] = round_constant(moved);
  }
}

}  // namespace ne

NE_ENTRY_POINT
