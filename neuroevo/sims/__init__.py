"""Tasks, and the simulators that play a population's episodes on them."""
