// The one structural operator: a copy of a recipient with one subtree replaced by a donor's subtree.
// The copy is left unchanged if the result would not fit, or if either node is not in its tree.
#include "platform.h"

namespace ne {

struct Arguments {
  const unsigned char* kinds;        // recipients, [recipients, capacity]
  const float* values;
  const short* sizes;
  const unsigned char* donor_kinds;  // [donors, donor_capacity]
  const float* donor_values;
  const short* donor_sizes;
  const Index* picks;                // [children, 4]: recipient, its node, donor, its node
  unsigned char* child_kinds;        // [children, capacity]
  float* child_values;
  short* child_sizes;
  int capacity;
  int donor_capacity;
};

NE_FUNCTION void run(const Arguments& a, Work& work) {
  for (Index child; work.next(child);) {
    const Index* pick = a.picks + 4 * child;
    const Index recipient = pick[0] * a.capacity, donor = pick[2] * a.donor_capacity;
    const Index to = child * a.capacity;
    const int length = a.sizes[recipient];
    int cut = 0, removed = 0, added = 0;
    if (pick[1] >= 0 && pick[1] < length && pick[3] >= 0 && pick[3] < a.donor_sizes[donor]) {
      cut = int(pick[1]);
      removed = a.sizes[recipient + cut];
      added = a.donor_sizes[donor + pick[3]];
    }
    if (length - removed + added > a.capacity) cut = removed = added = 0;

    const auto write = [&](int node, unsigned char kind, float value, int size) {
      a.child_kinds[to + node] = kind;
      a.child_values[to + node] = value;
      a.child_sizes[to + node] = short(size);
    };
    int node = 0;
    for (; node < cut; node++) {  // the nodes before the cut whose subtrees reach it are its ancestors
      const Index from = recipient + node;
      const int size = a.sizes[from];
      write(node, a.kinds[from], a.values[from], node + size > cut ? size - removed + added : size);
    }
    for (; node < cut + added; node++) {
      const Index from = donor + pick[3] + node - cut;
      write(node, a.donor_kinds[from], a.donor_values[from], a.donor_sizes[from]);
    }
    for (; node < length - removed + added; node++) {
      const Index from = recipient + node + removed - added;
      write(node, a.kinds[from], a.values[from], a.sizes[from]);
    }
    for (; node < a.capacity; node++) write(node, 0, 0.f, 0);
  }
}

}  // namespace ne

NE_ENTRY_POINT
