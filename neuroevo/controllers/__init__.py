"""Controllers, the spaces that they act in, and the policy file. None of it imports torch."""
