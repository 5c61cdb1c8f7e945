"""Batched simulators with the protocol of evaluation/worlds.py.

Each is a file here and a row in settings/registry.py, and imports its library only when used.
"""
