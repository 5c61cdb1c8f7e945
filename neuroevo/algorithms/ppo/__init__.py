"""Proximal policy optimization: its networks, and their update from a segment of experience."""
