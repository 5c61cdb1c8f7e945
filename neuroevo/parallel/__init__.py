"""Many processes: which rank holds what, how ranks talk, and how local ones are started."""
