"""The process that stands in for a compiler."""
