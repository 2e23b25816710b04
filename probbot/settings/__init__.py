"""The settings that determine the engine's output."""
