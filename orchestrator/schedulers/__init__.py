"""Submitting, querying and cancelling jobs, with Slurm or on this machine."""
