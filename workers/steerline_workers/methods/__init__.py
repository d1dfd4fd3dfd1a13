"""Searches and controls: one file, one row of the registry and one proto message each."""
