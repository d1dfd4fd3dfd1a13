"""What query generators and their metrics share: words, entities and the search index."""
