"""The gateway, the evaluator, their jobs and the store."""
