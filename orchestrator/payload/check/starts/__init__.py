"""The proof that a project starts.

Other packages are imported for real. The project's own files are run without their work: they define, import and
decide as usual, but a call is made only if it is known to be harmless. Any other call gives an unknown value, and a
statement that depends on one is passed over. So no argument is parsed, and nothing is downloaded, written or trained.
"""
