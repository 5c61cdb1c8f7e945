"""Which of MuJoCo's features the engine implements, and what blocks a model."""
