"""What runs inside the Python processes of a package's build."""
