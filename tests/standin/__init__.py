"""A small project that builds, and goes wrong, the way tiny-cuda-nn does."""
