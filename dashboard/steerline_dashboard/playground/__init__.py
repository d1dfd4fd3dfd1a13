"""Tries methods side by side on one prompt."""
