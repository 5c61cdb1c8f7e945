"""MuJoCo's equations for one model, written out as kernel source.

The equations are ordinary three-dimensional code on `symbols`, which fold every constant of the model and drop every
product with zero. So a planar model costs only its plane. Read `links`, `kinematics`, `dynamics`, `contacts`, `solver`
and `integrator`, in that order; `support` says which models qualify.
"""
