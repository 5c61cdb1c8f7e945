"""Learners that pass one network between evolution and PPO."""
