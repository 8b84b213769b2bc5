"""What one process writes for another: the job's spec, store entries, and a build's inputs and events."""
