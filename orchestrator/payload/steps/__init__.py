"""The job's own steps, which its script calls one after the other."""
