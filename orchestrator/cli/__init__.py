"""The commands, one a file. All printing lives here; heavy imports wait until a command runs."""
