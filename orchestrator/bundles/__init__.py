"""One file for a cluster with no network: a saved graph, and its sources and wheels."""
