"""Trained controllers, and trainings that are under way."""
