"""Traces a task's own code, which is written for NumPy and must mean what it means there.

An `array.Traced` stands in for an ndarray. It takes NumPy's `ufuncs` and `functions` that are
defined here from the opcodes. `stand_in` replaces the module NumPy itself, and `errors` explains
what cannot be traced.
"""
