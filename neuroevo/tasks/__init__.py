"""What a controller is asked to do: the catalog of tasks, and the classes for users' own."""
