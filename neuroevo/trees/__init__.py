"""Expression trees. Work on one tree needs only NumPy; forests, `data` and `sums` need torch."""
