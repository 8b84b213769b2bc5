"""The code that runs inside jobs.

Each run gets a copy, which the target env's own Python executes, so nodes need no hpcbuild. Hence:
standard library only, Python 3.8 or later, and relative imports.
"""
