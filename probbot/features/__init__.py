"""Features: the mapping from a trade to its bucket."""
