// Points and frames of one world. They are in double precision: a contact's normal is the direction
// between two points that nearly coincide.
#pragma once
#include "core/lanes.h"

namespace ne {

#ifdef NE_CUDA
NE_FUNCTION double sqrt(double x) { return ::sqrt(x); }
#else
NE_FUNCTION double sqrt(double x) { return __builtin_sqrt(x); }
#endif
NE_FUNCTION double abs(double x) { return x < 0 ? -x : x; }
NE_FUNCTION double sign(double x) { return 1 - 2 * (x < 0); }
NE_FUNCTION double min(double a, double b) { return b < a ? b : a; }
NE_FUNCTION double max(double a, double b) { return b > a ? b : a; }
NE_FUNCTION int min(int a, int b) { return b < a ? b : a; }
NE_FUNCTION int max(int a, int b) { return b > a ? b : a; }

constexpr double FAR = 1e9;  // as in neuroevo/physics/collision/shapes.py

struct Vec {
  double x, y, z;

  NE_FUNCTION double operator[](int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
};

NE_FUNCTION Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
NE_FUNCTION Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
NE_FUNCTION Vec operator-(Vec a) { return {-a.x, -a.y, -a.z}; }
NE_FUNCTION Vec operator*(Vec a, double factor) { return {a.x * factor, a.y * factor, a.z * factor}; }
NE_FUNCTION Vec operator*(Vec a, Vec b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
NE_FUNCTION double dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
NE_FUNCTION Vec cross(Vec a, Vec b) { return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
NE_FUNCTION double norm(Vec a) { return sqrt(dot(a, a)); }
NE_FUNCTION Vec unit(Vec a) { return a * (1 / sqrt(max(dot(a, a), 1e-200))); }  // zero stays zero
NE_FUNCTION Vec along_axis(int axis, double length) { return {axis == 0 ? length : 0, axis == 1 ? length : 0, axis == 2 ? length : 0}; }

// Three floats of the model's assets, which are held as the bits of ints.
NE_FUNCTION Vec vec_at(const int* words) { return {from_bits(words[0]), from_bits(words[1]), from_bits(words[2])}; }

struct Frame {
  Vec origin, x, y, z;

  NE_FUNCTION Vec rotate(Vec local) const { return x * local.x + y * local.y + z * local.z; }
  NE_FUNCTION Vec unrotate(Vec direction) const { return {dot(x, direction), dot(y, direction), dot(z, direction)}; }
  NE_FUNCTION Vec place(Vec local) const { return origin + rotate(local); }
};

struct Contact {
  double dist;   // negative where the geoms overlap
  Vec position;  // midway between the surfaces
  Vec normal;    // from the first geom to the second
};

}  // namespace ne
