"""hpcbuild: build CUDA extensions on a Slurm cluster and install them into the user's own env."""

__version__ = "0.2.0"
