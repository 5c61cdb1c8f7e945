"""What robot/walk works out from a model: its legs and their pose, a gait, and its controller."""
