"""`--host`: put this hpcbuild on a login node, upload local inputs, and run a command there."""
