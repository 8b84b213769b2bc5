"""The watcher: the process that starts a build's commands, and sees every path that they ask the system for."""
