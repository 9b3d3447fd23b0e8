"""Reports on models and experiments."""
