"""Long work that has progress, can be cancelled, and survives a restart."""
