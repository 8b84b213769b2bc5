"""Curing known compile errors."""
