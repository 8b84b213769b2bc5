"""From requirements to a graph. Start at `resolver.py`."""
