"""From a request to a plan that is ready to run: gathers the facts, and fetches what is missing."""
