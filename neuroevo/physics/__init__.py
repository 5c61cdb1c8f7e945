"""MuJoCo's equations for one model, written out as kernel source.

The equations are ordinary three-dimensional code on symbols. A folding graph records them, which
folds every constant of the model and drops every product with zero. So a planar model costs only
its plane.

Read `links`, `kinematics`, `dynamics`, `constraints`, `limits`, `collision`, `contacts`, `solver`
and `integrator`, in that order. `support` says which models qualify.
"""
