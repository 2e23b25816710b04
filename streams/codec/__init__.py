"""Decoding and encoding the records of the input topics."""
