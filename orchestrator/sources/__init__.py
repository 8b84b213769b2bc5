"""Getting sources onto the login node: git mirrors, folders, archives, index releases and bundles."""
