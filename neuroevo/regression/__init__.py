"""Finds formulas that fit a table of data. The scikit-learn estimators are built on this."""
