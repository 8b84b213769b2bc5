"""What every process shares, the login side too: files, locks, wheels, and facts about this Python."""
