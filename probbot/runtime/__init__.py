"""Building blocks for compiled code: JIT compilation, hashing, keyed tables and state parts."""
