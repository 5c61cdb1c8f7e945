"""MuJoCo's equations for one model, written out as kernel source.

The equations are ordinary three-dimensional code on symbols. A folding graph records them, which
folds every constant of the model and drops every product with zero. So a planar model costs only
its plane.

Start at `forward`, which is mj_forward and names each stage in turn, and at `integrator` around
it. docs/physics.md has a map of the files.
"""
