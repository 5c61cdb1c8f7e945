"""mj_makeConstraint: the constraints that the solver works on.

There are three groups of them, each with a `make_constraints` that `forward` calls:

    plane_contacts   contacts with planes. Read this first to see a contact become a constraint
    slot_contacts    all other contacts
    joints           limits and dry friction

`contacts` has what the first two share: efc_D, aref and the friction cone. `rows` says what the
solver needs of a constraint, and `softness` and `penalties` how it pushes back.
"""
