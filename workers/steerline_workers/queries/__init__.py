"""The four ways to suggest a search query for a product, and how they learn from a shop."""
