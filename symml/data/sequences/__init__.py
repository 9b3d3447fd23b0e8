"""Sequence data, and its readers."""
