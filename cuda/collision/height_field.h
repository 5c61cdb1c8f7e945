// A height field, as neuroevo/physics/collision/assets.py packs it. Everything here is in its own frame.
#pragma once
#include "collision/vec.h"

namespace ne {

struct GridPoint {
  int column, row;
};

// A cell is split along the diagonal that rises in x and y. Its triangles go counterclockwise from above.
struct Triangle {
  int column, row;
  bool is_lower;  // to the right of the diagonal

  NE_FUNCTION GridPoint corner(int which) const {
    if (which == 1) return {column, row};
    return which == 0 ? GridPoint{column + is_lower, row + 1} : GridPoint{column + 1, row + !is_lower};
  }

  // The far corner of the triangle across the edge that follows a corner. The two make a parallelogram.
  NE_FUNCTION GridPoint across(int edge) const {
    const GridPoint a = corner(edge), b = corner((edge + 1) % 3), c = corner((edge + 2) % 3);
    return {a.column + b.column - c.column, a.row + b.row - c.row};
  }
};

struct HeightField {
  const int* words;

  NE_FUNCTION int columns() const { return words[0]; }
  NE_FUNCTION int rows() const { return words[1]; }
  NE_FUNCTION float half_size(int axis) const { return from_bits(words[2 + axis]); }
  NE_FUNCTION float spacing(int axis) const { return from_bits(words[4 + axis]); }
  NE_FUNCTION float base() const { return from_bits(words[6]); }  // the depth of the solid under z = 0
  NE_FUNCTION float peak() const { return from_bits(words[7]); }
  NE_FUNCTION const int* heights() const { return words + words[8]; }
  // Level 0 has the greatest height in each cell and the three that follow it. Each further level's cells are twice as wide.
  NE_FUNCTION const int* ceilings(int level) const { return words + words[9 + level]; }

  NE_FUNCTION bool has(GridPoint point) const {
    return point.column >= 0 && point.column < columns() && point.row >= 0 && point.row < rows();
  }

  NE_FUNCTION Vec vertex(GridPoint point) const {
    return {half_size(0) * (2. * point.column / (columns() - 1) - 1), half_size(1) * (2. * point.row / (rows() - 1) - 1),
            from_bits(heights()[point.row * columns() + point.column])};
  }

  // The column or row of the cell over a coordinate, or of the nearest one. NaN gives 0.
  NE_FUNCTION int cell(double coordinate, int axis) const {
    return int(min(words[axis] - 2., max(0., (coordinate + half_size(axis)) / spacing(axis))));
  }

  // A height that no point of these cells, or of those between them, is above.
  NE_FUNCTION float ceiling(GridPoint low, GridPoint high) const {
    int level = 0;
    while ((high.column >> level) - (low.column >> level) > 1 || (high.row >> level) - (low.row >> level) > 1) level++;
    return from_bits(ceilings(level)[(low.row >> level) * (((columns() - 2) >> level) + 1) + (low.column >> level)]);
  }
};

}  // namespace ne
