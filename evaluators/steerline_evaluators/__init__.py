"""Pure computation that judges texts: tokenizers, scorers, metrics and statistics."""
