"""Turns a teacher into short formulas: imitation first, then a search on the true return."""
