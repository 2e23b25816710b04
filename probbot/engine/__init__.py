"""The engine: shards that price trades, and the rounds in which the shared model learns."""
