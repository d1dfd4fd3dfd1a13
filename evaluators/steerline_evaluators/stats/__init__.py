"""Intervals and paired differences, from leaving out one prompt at a time."""
