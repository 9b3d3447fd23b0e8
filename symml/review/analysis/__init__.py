"""Static checks, differences and evaluation of models."""
