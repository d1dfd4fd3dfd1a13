"""The batching engine."""
