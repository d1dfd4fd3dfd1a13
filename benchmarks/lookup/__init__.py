"""The speed and memory of SuggestQueries' lookups."""
