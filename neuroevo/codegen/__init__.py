"""Turns arithmetic that is written once in Python into source code."""
