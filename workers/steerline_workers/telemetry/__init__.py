"""What a gateway, a worker or an engine tells its operator: logs, metrics and health."""
