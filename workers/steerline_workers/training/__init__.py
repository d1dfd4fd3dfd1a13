"""Trains controllers. `plan` needs no torch, so that a gateway can check a request."""
