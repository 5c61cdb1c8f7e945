"""Speed measurements. Each benchmark takes a device and returns its figures by name."""
