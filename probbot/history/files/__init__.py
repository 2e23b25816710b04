"""Reads validated events and outcomes from files in any supported format."""

from probbot.history.files.events import read_events
from probbot.history.files.outcomes import read_outcomes

__all__ = ["read_events", "read_outcomes"]
