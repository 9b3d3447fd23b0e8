"""Ordered rule lists, optimised as a whole by local search."""
