"""Conversion between source text and the abstract syntax tree: tokens, parsing and printing."""
