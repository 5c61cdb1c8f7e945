"""Tasks for a user's own robot. Start with `walk.py`; the rest works things out from its model."""
