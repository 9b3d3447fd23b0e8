"""Propositionalization: first-order observations as columns, each defined by a clause."""
