"""Faster ways to compile a file to the same code."""
