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

struct Cut {
  int at, removed, added, length, capacity;
};

template <class T>
NE_FUNCTION void splice(const T* __restrict__ recipient, const T* __restrict__ graft, T* __restrict__ child, Cut cut) {
  int node = 0;
  for (; node < cut.at; node++) child[node] = recipient[node];
  for (; node < cut.at + cut.added; node++) child[node] = graft[node - cut.at];
  for (; node < cut.length - cut.removed + cut.added; node++) child[node] = recipient[node + cut.removed - cut.added];
  for (; node < cut.capacity; node++) child[node] = 0;
}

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

    const Index graft = donor + (added ? pick[3] : 0);
    const Cut where{cut, removed, added, length, a.capacity};
    splice(a.kinds + recipient, a.donor_kinds + graft, a.child_kinds + to, where);
    splice(a.values + recipient, a.donor_values + graft, a.child_values + to, where);
    splice(a.sizes + recipient, a.donor_sizes + graft, a.child_sizes + to, where);
    for (int node = 0; node < cut; node++) {  // the nodes before the cut whose subtrees reach it are its ancestors
      if (node + a.sizes[recipient + node] > cut) a.child_sizes[to + node] += short(added - removed);
    }
  }
}

}  // namespace ne

NE_ENTRY_POINT
