"""Transaction (basket) data, and its readers."""
