"""Plays a population's episodes, by the fused, lock-step or worker backend."""
