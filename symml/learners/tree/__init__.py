"""Decision trees after C4.5 (Quinlan, 1993), and regression trees."""
