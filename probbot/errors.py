"""Exceptions whose messages are shown to the user without a traceback."""


class ProbbotError(Exception):
    """An error that the user can fix. The message states the cause and the remedy."""


class InvalidInput(ProbbotError, ValueError):
    """An invalid argument, file or setting."""
