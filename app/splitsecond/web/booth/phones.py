"""How a phone finds the booth."""

import ipaddress
import socket
from functools import lru_cache

import psutil
import segno
from markupsafe import Markup

# Networks that lead to this machine's containers or to a VPN, and not into the room.
_VIRTUAL = ("docker", "br-", "veth", "virbr", "vmnet", "vboxnet", "vEthernet", "tun", "utun", "wg")


def phone_address(host: str, port: int) -> str | None:
    """Of a server that listens on `host`. There is none on loopback, or without a network."""
    try:
        bound = ipaddress.ip_address(host)
    except ValueError:
        return None if host == "localhost" else f"http://{host}:{port}/"
    reached = next(iter(_local_addresses()), None) if bound.is_unspecified else bound
    if reached is None or reached.is_loopback:
        return None
    return f"http://{reached}:{port}/" if reached.version == 4 else f"http://[{reached}]:{port}/"


@lru_cache(1)
def qr_code(address: str) -> Markup:
    """Dark on light in every theme, which is what cameras expect."""
    return Markup(segno.make_qr(address).svg_inline(light="#fff", border=3, omitsize=True))


def _local_addresses() -> list[ipaddress.IPv4Address]:
    running = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    found = [
        ipaddress.IPv4Address(address.address)
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if name in running and not name.startswith(_VIRTUAL) and address.family == socket.AF_INET
    ]
    return sorted(found, key=lambda one: (one.is_loopback, one.is_link_local, not one.is_private))
