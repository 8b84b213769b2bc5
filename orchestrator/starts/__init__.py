"""The proof that a project starts, as far as it can be made before queueing, and the cures for what it finds."""
