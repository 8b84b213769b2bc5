"""The run directory: rendering its scripts, submitting them, and telling what became of them."""
