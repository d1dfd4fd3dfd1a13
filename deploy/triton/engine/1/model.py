"""Triton looks here for the model. It is in the package, beside the engine that it wraps."""

from steerline_workers.hosts.triton.model import TritonPythonModel

__all__ = ["TritonPythonModel"]
