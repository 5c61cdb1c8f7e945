"""What users do with finished policies and runs."""
