"""The ground under a walker: the model's own or a generated one, and how the feet meet it."""
