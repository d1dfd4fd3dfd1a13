"""Checks rating studies against published counts, and measures their speed."""
