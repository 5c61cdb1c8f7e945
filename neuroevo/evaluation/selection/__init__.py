"""Chooses the simulator and the device."""
