"""Triton looks here for the model. It is in the package, beside the engine that it wraps."""

import gc

# Until the engine starts: a fifth of the time to import torch would go on looking for cycles.
gc.disable()

from steerline_workers.hosts.triton.model import TritonPythonModel  # noqa: E402

__all__ = ["TritonPythonModel"]
