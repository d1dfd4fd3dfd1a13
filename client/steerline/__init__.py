"""The Steerline client."""
