"""`steerline worker`: the services that a Celery worker offers to gateways."""
