"""mj_makeConstraint: the constraints that the solver works on.

There are five groups of them, which `forward` makes:

    plane_contacts    contacts with planes. Read this first to see a contact become a constraint
    fixed_contacts    contacts with other geoms that cannot move
    moving_contacts   contacts between two geoms that both move
    joints            limits and dry friction
    equalities        connects, welds, and coupled joints and tendons

`contacts` has what all contacts share: efc_D, aref and the friction cone. The first two groups
share `link_contacts`, and the second and third share `slots`. `rows` says what the solver needs of
a constraint, and `softness` and `penalties` how it pushes back.
"""
