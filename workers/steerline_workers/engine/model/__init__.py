"""A stock transformers model, run over the engine's cache. Nothing here knows of requests."""
