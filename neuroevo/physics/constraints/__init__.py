"""mj_makeConstraint: the rows that the solver works on.

`rows` says what the solver needs of them, `softness` and `penalties` how they push back. There are
three sources: `joints`, contacts with planes in `floor`, and all other contacts in `slots`.
"""
