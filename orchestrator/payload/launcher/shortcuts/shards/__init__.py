"""Compiling a CUDA file in shards, each of which has some of the file's explicit template instantiations."""
