"""What an env and hpcbuild's own folders hold now. It only reads."""
