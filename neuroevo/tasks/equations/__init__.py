"""Tasks that are the user's own equations, written for one world in plain NumPy."""
