"""The built wheels, and the envs that hold them."""
