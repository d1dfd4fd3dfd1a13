"""What Celery and Triton cost beside the embedded host, and how a cluster takes load and faults."""
