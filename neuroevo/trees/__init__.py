"""Expression trees. `functions`, `tree` and `text` need only NumPy; the rest run on torch."""
