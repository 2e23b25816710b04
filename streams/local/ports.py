"""Ports on the loopback interface."""

import socket
from collections.abc import Mapping
from contextlib import ExitStack

from probbot.errors import ProbbotError

LOOPBACK = "127.0.0.1"


def reserve_free_port() -> int:
    """Return an unused port, reserved against concurrent callers for about a minute.

    The port is left in TIME_WAIT. The kernel does not assign such a port to other sockets, but a
    server that sets SO_REUSEADDR, as Kafka, Redis and Python's servers do, can bind it.
    """
    with socket.create_server((LOOPBACK, 0)) as listener:
        port: int = listener.getsockname()[1]
        with socket.create_connection((LOOPBACK, port)):
            connection, _ = listener.accept()
            connection.close()  # The side that closes first enters TIME_WAIT.
    return port


def require_free_ports(ports: Mapping[str, int]) -> None:
    """Raise `ProbbotError` unless all `ports`, keyed by server name, can be bound at once."""
    with ExitStack() as listeners:
        for name, port in ports.items():
            try:
                listeners.enter_context(socket.create_server((LOOPBACK, port)))
            except OSError as error:
                is_denied = isinstance(error, PermissionError)
                problem = "needs root:" if is_denied else "is in use: stop its listener, or"
                raise ProbbotError(
                    f"the {name} port, {port}, {problem} choose another with --{name.lower()}-port"
                ) from None
