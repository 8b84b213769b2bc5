"""Fetching what a build lacks into hpcbuild's own space: build tools, dependencies, nvcc and GCC."""
