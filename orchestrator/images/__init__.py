"""Apptainer and Singularity images: checking one, starting a command in it, and an env's record of its own."""
