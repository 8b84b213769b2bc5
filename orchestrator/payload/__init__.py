"""The code that runs inside jobs.

Each run gets it as one zip file, which the target env's own Python executes, so nodes need no hpcbuild.
It therefore keeps to Python 3.7, relative imports, the standard library and the libraries that are packed
with it. The login side imports only `base`, `records` and `install`.
"""
