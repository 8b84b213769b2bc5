"""Asking the env, the toolchain, the GPUs and the cluster. Each probe returns facts."""
