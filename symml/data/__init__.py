"""Data containers, and their conversion from files and data frames."""
