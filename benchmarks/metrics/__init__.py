"""Checks of the metrics: their values, intervals, speed and memory."""
