"""Site files, recipes and manifests: YAML in, frozen models out, errors with file and line."""
