"""Facts and config in, findings and a plan out. Nothing here reads a file or runs a command."""
