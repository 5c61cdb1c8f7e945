"""MuJoCo's equations for one model, written out as kernel source.

The equations are ordinary three-dimensional code on symbols. A folding graph records them, which
folds every constant of the model and drops every product with zero. So a planar model costs only
its plane.

Start at `forward`, which is mj_forward and lists the stages, and at `integrator` around it. A
contact becomes a constraint in `make_constraints` of constraints/plane_contacts.py, or of a file
beside it if neither geom is a plane. docs/physics.md has a map of the files.
"""
