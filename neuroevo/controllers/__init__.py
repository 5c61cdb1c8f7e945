"""Controllers, the spaces that they act in, and the policy file. Only `module` imports torch."""
