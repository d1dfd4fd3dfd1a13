"""The time and memory of each feature through each interface, at two sizes."""
