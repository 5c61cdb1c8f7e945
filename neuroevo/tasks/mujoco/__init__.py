"""Tasks on a MuJoCo model: the base class, its hooks, and the checks of a user's code."""
