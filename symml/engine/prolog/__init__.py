"""Depth-first resolution in source order, for the predicates that need Prolog's control."""
