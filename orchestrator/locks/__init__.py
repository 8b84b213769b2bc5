"""Writing an env as a pylock.toml, and making a graph of one again."""
