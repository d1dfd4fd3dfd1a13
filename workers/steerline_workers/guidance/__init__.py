"""What steers a summary: keywords and other extracts of its source, for training and serving."""
