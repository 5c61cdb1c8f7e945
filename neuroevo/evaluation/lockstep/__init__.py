"""The lock-step backend, and the batched simulators that it steps."""
