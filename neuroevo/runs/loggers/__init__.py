"""The dashboards. Each has a row in settings/registry.py."""
