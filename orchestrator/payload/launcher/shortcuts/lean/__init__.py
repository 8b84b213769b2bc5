"""Leaving out of a preprocessed file those of torch's declarations that it cannot reach."""
