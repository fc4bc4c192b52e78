"""Addresses. Nothing here contacts any host but the one that the user named."""

import ipaddress
import socket
import time
from urllib.parse import urlsplit

import psutil

from featurenet_dist.errors import ClusterError, InputError

LOOPBACK = "127.0.0.1"
DASK_PORT = 8786
RAY_PORT = 6379


def split_address(address: str, default_port: int) -> tuple[str, int]:
    """The host and port in `head`, `head:8786` or `tls://head:8786`."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname:
            return parts.hostname, parts.port or default_port
    except ValueError:
        pass
    raise InputError(f"Cannot read the address {address!r}. Write it like head-node:{default_port}.")


def reach(host: str, port: int, what: str, patience: float = 0) -> tuple[str, str]:
    """This machine's address on the way to `host`, and the host's own. Tries for `patience` seconds."""
    deadline = time.monotonic() + patience
    while True:
        try:
            with socket.socket() as probe:
                probe.settimeout(10)
                probe.connect((host, port))
                return probe.getsockname()[0], probe.getpeername()[0]
        except OSError as error:
            if time.monotonic() >= deadline:
                raise ClusterError(
                    f"Cannot reach {what} at {host}:{port} ({error.strerror or error}). Check the address, that"
                    " `featurenet node` is running there, and that no firewall is in between."
                ) from error
            time.sleep(0.5)


def is_loopback(ip: str) -> bool:
    return ipaddress.ip_address(ip).is_loopback


def own_addresses() -> list[str]:
    interfaces = psutil.net_if_addrs().values()
    return [entry.address for entries in interfaces for entry in entries if entry.family == socket.AF_INET]


def listening_address(host: str | None) -> str:
    """The IP address of `host`, which must be this machine's. By default, the one that its name stands for."""
    if host in (socket.gethostname(), socket.gethostname().partition(".")[0]) and host != "localhost":
        host = None  # its own name asks for the address that others know it by, even where that maps to loopback
    try:
        ip = socket.gethostbyname(host or socket.gethostname())
    except OSError:
        ip = None
    outward = [address for address in own_addresses() if not is_loopback(address)]
    if ip in outward or (host and ip == LOOPBACK):
        return ip
    if not host and len(outward) == 1:  # Debian maps a machine's own name to loopback
        return outward[0]
    problem = f"{host} is not an address of this machine" if host else "Cannot tell which address to listen on"
    raise ClusterError(f"{problem}. Give --host one of: {', '.join(own_addresses())}.")
