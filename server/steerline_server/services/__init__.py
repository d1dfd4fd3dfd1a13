"""The gRPC services that work on the store."""
