"""Trains many runs: every combination of tasks, algorithms, settings and seeds."""
