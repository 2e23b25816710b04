"""Validation of the Host header, against DNS rebinding.

A web page can resolve its own host name to this machine and then read what is served here. Its
requests still carry that name in the Host header, so unknown names are refused.
"""

from ipaddress import ip_address
from urllib.parse import urlsplit

from streams.config.dashboard import DashboardSettings


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback IP address."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_allowed_host(host_header: str, settings: DashboardSettings) -> bool:
    """Allow loopback and configured hosts, and any IP address if not listening on loopback."""
    allowed_hosts = {host.lower() for host in (settings.host, *settings.allowed_hosts)}
    try:
        host = urlsplit(f"//{host_header}").hostname or ""
        if is_loopback(host) or host in allowed_hosts:
            return True
        ip_address(host)
    except ValueError:
        return False
    return not is_loopback(settings.host)
