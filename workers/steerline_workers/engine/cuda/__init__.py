"""How a model runs on an NVIDIA GPU. Only this package imports Triton, which torch brings."""
