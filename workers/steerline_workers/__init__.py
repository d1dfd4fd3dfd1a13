"""The engine, its methods, and the hosts that run it."""
