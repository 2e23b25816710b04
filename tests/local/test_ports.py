import socket
import sys

import pytest

from streams.local.ports import LOOPBACK, reserve_free_port


@pytest.mark.skipif(sys.platform != "linux", reason="depends on Linux's port allocation")
def test_a_free_port_is_reserved_but_a_server_can_bind_it():
    # Without the reservation, 500 random ephemeral ports almost surely include a duplicate.
    ports = [reserve_free_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((LOOPBACK, ports[0]))
    socket.create_server((LOOPBACK, ports[0])).close()
