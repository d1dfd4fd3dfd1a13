"""The engine inside NVIDIA's Triton Inference Server: `host` calls it, and `model` runs there."""
