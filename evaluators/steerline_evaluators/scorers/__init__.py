"""Models that judge a text. Only `pool` is safe to import where torch is not wanted."""
