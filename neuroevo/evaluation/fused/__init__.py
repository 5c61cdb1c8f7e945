"""The fused backend, which runs the controller and the task in one kernel."""
