"""Asking a user for the missing facts that could change the answer to a goal."""
