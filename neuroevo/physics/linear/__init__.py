"""Solves H x = f, where H is the mass matrix plus the constraints' stiffness.

system        what the constraints add to H and f, and the steps of a solve
articulated   factors H without forming it, in time proportional to the number of links
dense         forms H and factors it, which is quicker where the tree is shallow
couplings     stiffness between links, which does not fit the tree
choice        which of the two a model gets
"""
