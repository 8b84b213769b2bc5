"""From a project's install files and folders to the packages that they ask for, and to a new env for them."""
