"""Backward chaining: tabled calls, one binding at a time."""
