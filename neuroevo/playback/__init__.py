"""Scores, shows and films a saved policy."""
