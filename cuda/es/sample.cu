// Draws every island's noise, and makes its members from that.
//
// A member is a whole genome, or under low-rank noise only the factors that change its island's center.
// With mirrored sampling, the second half of an island's members are the mirror images of the first.
#include "core/random.h"

namespace ne {

struct Arguments {
  const Index* keys;        // [islands]
  const Index* edges;       // [islands + 1]: where each island's members start
  const float* centers;     // [islands, genes]
  const float* deviations;  // [islands, genes]
  const int* sources;       // [width], or null for whole genomes: the gene whose deviation a factor takes, or -1
  float* noise;             // [islands, most_rows, width], standard normal
  float* members;           // [members, width]
  Index genes;
  Index width;
  Index most_rows;
  Index parts;              // items for each island, of NE_PAIRS pairs of draws
  float left_scale;         // of the factors that have no source
  int mirrored;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index item; work.next(item);) {
    const Index island = item / a.parts;
    const Index first = item % a.parts * 2 * NE_PAIRS;
    const Index size = (a.edges[island + 1] - a.edges[island]) / (a.mirrored ? 2 : 1) * a.width;
    if (first >= size) continue;
    float drawn[2 * NE_PAIRS];
    draw_pairs<NE_PAIRS>(a.keys[island], first / 2, true, drawn);

    const float* center = a.centers + island * a.genes;
    const float* deviation = a.deviations + island * a.genes;
    float* noise = a.noise + island * a.most_rows * a.width + first;
    float* members = a.members + a.edges[island] * a.width + first;
    Index column = first % a.width;
    for (int i = 0; i < 2 * NE_PAIRS; i++) {
      if (first + i >= size) break;
      float middle = 0.f, step = 0.f;
      if (!a.sources) {
        middle = center[column];
        step = drawn[i] * deviation[column];
      } else if (a.sources[column] >= 0) {
        step = drawn[i] * deviation[a.sources[column]];
      } else {  // a left factor is the same in a pair, so that the product changes its sign
        middle = drawn[i] * a.left_scale;
      }
      noise[i] = drawn[i];
      members[i] = middle + step;
      if (a.mirrored) members[size + i] = middle - step;
      if (++column == a.width) column = 0;
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
