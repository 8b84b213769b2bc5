"""The items on the work list of `resolver.py`, a file for each."""
