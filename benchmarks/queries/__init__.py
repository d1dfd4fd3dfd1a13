"""Measures the entity tagger and the four query generators on public shop data."""
