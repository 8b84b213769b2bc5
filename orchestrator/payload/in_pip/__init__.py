"""Runs inside pip, under the env's Python."""
