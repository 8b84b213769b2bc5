"""Naming the cause of a failure from its log. The knowledge is data, in `rules/`."""
