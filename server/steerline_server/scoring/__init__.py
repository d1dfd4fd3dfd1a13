"""Runs metrics in a process of their own."""
