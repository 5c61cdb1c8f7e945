"""Turns a request for a run into a trainer: the plan, the run's folder, and resuming."""
