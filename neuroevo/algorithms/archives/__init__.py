"""Searches that keep many answers: MAP-Elites and NSGA-II. training/archives/ runs them."""
