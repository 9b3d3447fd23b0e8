"""Centroid, medoid, hierarchical, fuzzy and conceptual clustering."""
