"""Carries tasks from gateways to Celery workers, and their replies back, over Redis."""
