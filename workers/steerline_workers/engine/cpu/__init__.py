"""How a model runs on a CPU."""
