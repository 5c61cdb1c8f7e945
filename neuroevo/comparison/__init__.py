"""Compares runs in tables, plots and a page."""
