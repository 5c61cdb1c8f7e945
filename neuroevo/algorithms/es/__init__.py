"""Evolution strategies, which sample their members from a search distribution."""
