"""The real components that tests run against."""
