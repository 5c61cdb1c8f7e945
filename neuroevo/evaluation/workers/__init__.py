"""The worker backend, which runs any Gymnasium env in processes."""
