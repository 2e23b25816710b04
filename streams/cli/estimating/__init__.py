"""The implementation of `probbot estimate`."""
