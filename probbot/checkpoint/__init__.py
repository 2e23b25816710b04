"""Serialization of the engine's state: self-describing logs, messages, and migrations."""
