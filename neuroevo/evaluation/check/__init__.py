"""`neuroevo check`: whether a model fuses, and how well it agrees with MuJoCo."""
