"""Fact storage: sets of rows of ids, their indexes, and the store of asserted facts."""
