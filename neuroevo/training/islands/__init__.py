"""The islands of a run: their state, validation, migration, racing and archives."""
