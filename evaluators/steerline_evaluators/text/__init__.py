"""Words, sentences, scripts and n-grams, for text with or without spaces."""
