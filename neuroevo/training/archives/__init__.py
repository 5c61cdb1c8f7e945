"""The learner of MAP-Elites and NSGA-II."""
