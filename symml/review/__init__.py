"""Model review: checks, diffs, reports, plots and exports."""
