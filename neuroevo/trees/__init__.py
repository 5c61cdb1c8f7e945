"""Expression trees. Work on one tree needs only NumPy; forests, tables and `sums` need torch."""
