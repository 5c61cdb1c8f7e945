"""Turns arithmetic that is written once in Python into source code.

Code that runs on `symbols`, with `xp` in place of NumPy and `flow` for variables, branches and
loops, and `memory` for arrays, leaves a `graph` of `opcodes`. The graph is exact unless it opts
into `folding`. `passes` tidy it, and `render` writes it in one of the `languages`.
A task's own code is written for NumPy itself, which `traced` imitates.
"""
