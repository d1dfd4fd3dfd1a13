"""Metrics: one file and one row of the registry each."""
