"""Batched simulators behind the protocol of sims/batched.py. Each imports its library only when it is used."""
